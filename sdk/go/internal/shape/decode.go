package shape

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
)

// Unmarshal is json.Unmarshal, except that untyped numbers keep all their digits.
func Unmarshal(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Convert turns a value into another type by way of JSON.
func Convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return Unmarshal(data, into)
}

// Decode is [Unmarshal], with absent fields taken from their tag "default".
func Decode(data []byte, into any) error {
	t := reflect.TypeOf(into)
	if !hasDefaults(t) {
		return Unmarshal(data, into)
	}
	var tree any
	if err := Unmarshal(data, &tree); err != nil {
		return err
	}
	if err := fillDefaults(t, tree); err != nil {
		return err
	}
	return Convert(tree, into)
}

func fillDefaults(t reflect.Type, tree any) error {
	if t = Deref(t); !hasDefaults(t) {
		return nil
	}
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			if err := fillDefaults(Member(t, ""), item); err != nil {
				return err
			}
		}
	case map[string]any:
		if err := addAbsent(t, tree); err != nil {
			return err
		}
		for key, member := range tree {
			if err := fillDefaults(Member(t, key), member); err != nil {
				return err
			}
		}
	}
	return nil
}

func addAbsent(t reflect.Type, members map[string]any) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range Fields(t) {
		if members[field.Name] != nil {
			continue
		}
		if text, ok := field.Tag.Lookup("default"); ok {
			value, err := literal(field, text)
			if err != nil {
				return fmt.Errorf("the default of %s: %w", field.Name, err)
			}
			members[field.Name] = value
		} else if field.Type.Kind() == reflect.Struct && hasDefaults(field.Type) {
			members[field.Name] = map[string]any{}
		}
	}
	return nil
}

// literal reads a value of a field from a tag, where strings need no quotes.
func literal(field Field, text string) (any, error) {
	if field.Quoted {
		return text, nil
	}
	value, err := coerce(field.Type, text)
	if err != nil {
		return nil, err
	}
	return value, Convert(value, reflect.New(field.Type).Interface())
}

var defaultsByType sync.Map

func hasDefaults(t reflect.Type) bool {
	known, ok := defaultsByType.Load(t)
	if !ok {
		known = searchDefaults(t, map[reflect.Type]bool{})
		defaultsByType.Store(t, known)
	}
	return known.(bool)
}

func searchDefaults(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t = Deref(t); seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Map, reflect.Slice, reflect.Array:
		return searchDefaults(t.Elem(), seen)
	case reflect.Struct:
		for _, field := range Fields(t) {
			if _, ok := field.Tag.Lookup("default"); ok || searchDefaults(field.Type, seen) {
				return !isCustom(t) && !isText(t)
			}
		}
	}
	return false
}
