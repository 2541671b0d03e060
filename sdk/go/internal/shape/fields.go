// Package shape derives JSON decoding, defaults and schemas from a plugin's types and struct tags.
package shape

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Field is a struct's field as encoding/json sees it.
type Field struct {
	Name     string
	Type     reflect.Type
	Tag      reflect.StructTag
	Optional bool // it may be absent
	Quoted   bool // it has the option "string"
}

// Fields lists the fields of a struct, with those of the structs that it embeds.
func Fields(t reflect.Type) []Field {
	var own, promoted []Field
	for i := range t.NumField() {
		field := t.Field(i)
		tag := field.Tag.Get("json")
		options := strings.Split(tag, ",")
		name, options := options[0], options[1:]
		switch {
		case tag == "-":
		case field.Anonymous && name == "" && Deref(field.Type).Kind() == reflect.Struct:
			if Deref(field.Type) != t {
				promoted = append(promoted, Fields(Deref(field.Type))...)
			}
		case field.IsExported():
			if name == "" {
				name = field.Name
			}
			_, hasDefault := field.Tag.Lookup("default")
			omitted := slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
			optional := omitted || hasDefault || field.Type.Kind() == reflect.Pointer
			own = append(own, Field{name, field.Type, field.Tag, optional, slices.Contains(options, "string")})
		}
	}
	for _, field := range promoted {
		if _, shadowed := find(own, field.Name); !shadowed {
			own = append(own, field)
		}
	}
	return own
}

func find(fields []Field, name string) (Field, bool) {
	for _, field := range fields {
		if field.Name == name {
			return field, true
		}
	}
	return Field{}, false
}

var anyType = reflect.TypeFor[any]()

// Member returns the type of the value that t holds under a key, or of its items. It returns the
// type any if that is unknown.
func Member(t reflect.Type, key string) reflect.Type {
	switch t = Deref(t); t.Kind() {
	case reflect.Struct:
		if field, ok := find(Fields(t), key); ok {
			return field.Type
		}
	case reflect.Map, reflect.Slice, reflect.Array:
		return t.Elem()
	}
	return anyType
}

// Deref is the type behind any number of pointers.
func Deref(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// isCustom reports whether a type decodes its own JSON, so that its fields do not describe its JSON
// form.
func isCustom(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// isText reports whether a type that is not a Go string is encoded as a JSON string.
func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) || isBytes(t)
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func isInteger(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr }

func isFloat(t reflect.Type) bool { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }
