package shape

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// DecodeSettings works like [Decode], but converts each value to the type of its field, because
// --set gives only strings and YAML guesses types. Its errors never quote a value, because a
// setting may come from a Secret.
func DecodeSettings(data []byte, into any) error {
	var tree any
	if err := Unmarshal(data, &tree); err != nil {
		return err
	}
	tree, err := coerce(reflect.TypeOf(into), tree)
	if err != nil {
		return err
	}
	if err := fillDefaults(reflect.TypeOf(into), tree); err != nil {
		return err
	}
	return Convert(tree, into)
}

// coerce returns JSON that decodes as a t.
func coerce(t reflect.Type, value any) (any, error) {
	t = Deref(t)
	switch {
	case value == nil || t.Kind() == reflect.Interface:
		return value, nil
	case t == reflect.TypeFor[time.Duration]():
		duration, err := time.ParseDuration(strings.TrimSpace(fmt.Sprint(value)))
		if err != nil {
			return nil, errors.New("expected a duration, such as 90s")
		}
		return duration, nil
	case isCustom(t) || isText(t):
		return firstThatFits(t, "a valid "+t.String(), value, unquoted(value), quoted(value))
	case t.Kind() == reflect.String:
		return firstThatFits(t, "a string", quoted(value))
	case t.Kind() == reflect.Bool:
		return firstThatFits(t, "true or false", unquoted(value))
	case isInteger(t) || isFloat(t):
		return firstThatFits(t, "a number that fits "+t.Kind().String(), unquoted(value))
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return coerceItems(t, unquoted(value))
	default:
		return coerceMembers(t, unquoted(value))
	}
}

func firstThatFits(t reflect.Type, expected string, candidates ...any) (any, error) {
	for _, candidate := range candidates {
		if Convert(candidate, reflect.New(t).Interface()) == nil {
			return candidate, nil
		}
	}
	return nil, errors.New("expected " + expected)
}

func coerceItems(t reflect.Type, value any) (_ any, err error) {
	items, ok := value.([]any)
	if !ok {
		return nil, errors.New("expected a list")
	}
	for i := range items {
		if items[i], err = coerce(t.Elem(), items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func coerceMembers(t reflect.Type, value any) (_ any, err error) {
	members, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("expected a map")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		member := Member(t, key)
		if t.Kind() == reflect.Struct {
			field, known := find(Fields(t), key)
			if !known {
				return nil, unknownSetting(key, Fields(t))
			}
			if field.Quoted {
				member = reflect.TypeFor[string]()
			}
		}
		if members[key], err = coerce(member, members[key]); err != nil {
			return nil, fmt.Errorf("setting `%s`: %w", key, err)
		}
	}
	return members, nil
}

func unknownSetting(key string, known []Field) error {
	if len(known) == 0 {
		return fmt.Errorf("unknown setting `%s`; there are none", key)
	}
	var names []string
	for _, field := range known {
		names = append(names, field.Name)
	}
	return fmt.Errorf("unknown setting `%s`; there are: %s", key, strings.Join(names, ", "))
}

// unquoted parses a string as JSON if possible, and returns any other value unchanged.
func unquoted(value any) any {
	var parsed any
	if text, ok := value.(string); ok && json.Valid([]byte(text)) && Unmarshal([]byte(text), &parsed) == nil && parsed != nil {
		return parsed
	}
	return value
}

// quoted turns a number or a boolean into a string, and returns any other value unchanged.
func quoted(value any) any {
	switch value.(type) {
	case bool, json.Number:
		return fmt.Sprint(value)
	}
	return value
}
