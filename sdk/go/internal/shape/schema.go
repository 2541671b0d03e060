package shape

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Schema is a structural OpenAPI v3 schema.
type Schema = map[string]any

const preserveUnknown = "x-kubernetes-preserve-unknown-fields"

// numericTags are the struct tags that take a number. Each has the name of its schema keyword.
var numericTags = []string{
	"minimum", "maximum", "multipleOf", "minLength", "maxLength",
	"minItems", "maxItems", "minProperties", "maxProperties",
}

// SchemaOf describes a type for a CRD.
func SchemaOf(t reflect.Type) (Schema, error) { return schemaOf(t, nil) }

func schemaOf(t reflect.Type, enclosing []reflect.Type) (Schema, error) {
	t = Deref(t)
	switch {
	case t == reflect.TypeFor[time.Time]():
		return Schema{"type": "string", "format": "date-time"}, nil
	case t == reflect.TypeFor[json.Number]() || isFloat(t) && !isCustom(t) && !isText(t):
		return Schema{"type": "number"}, nil
	// A CRD cannot express a recursive type.
	case isCustom(t) || t.Kind() == reflect.Interface || slices.Contains(enclosing, t):
		return Schema{preserveUnknown: true}, nil
	case isBytes(t) && t.Name() == "":
		return Schema{"type": "string", "format": "byte"}, nil
	case isText(t) || t.Kind() == reflect.String:
		return Schema{"type": "string"}, nil
	case t.Kind() == reflect.Bool:
		return Schema{"type": "boolean"}, nil
	case isInteger(t):
		return integerSchema(t), nil
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		items, err := schemaOf(t.Elem(), append(enclosing, t))
		return Schema{"type": "array", "items": items}, err
	case t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Interface:
		return Schema{"type": "object", preserveUnknown: true}, nil
	case t.Kind() == reflect.Map:
		values, err := schemaOf(t.Elem(), append(enclosing, t))
		return Schema{"type": "object", "additionalProperties": values}, err
	case t.Kind() == reflect.Struct:
		return structSchema(t, append(enclosing, t))
	}
	return nil, fmt.Errorf("JSON has no %s", t)
}

// integerSchema bounds a narrow type, so that no stored value fails to decode.
func integerSchema(t reflect.Type) Schema {
	schema := Schema{"type": "integer"}
	switch bits, signed := t.Bits(), t.Kind() <= reflect.Int64; {
	case signed && bits >= 32:
		schema["format"] = "int" + strconv.Itoa(bits)
	case signed:
		schema["minimum"], schema["maximum"] = -1<<(bits-1), 1<<(bits-1)-1
	case bits < 64:
		schema["minimum"], schema["maximum"] = 0, uint64(1)<<bits-1
	default:
		schema["minimum"] = 0
	}
	return schema
}

func structSchema(t reflect.Type, enclosing []reflect.Type) (Schema, error) {
	properties := Schema{}
	schema := Schema{"type": "object", "properties": properties}
	var required []string
	for _, field := range Fields(t) {
		property, err := schemaOf(field.Type, enclosing)
		if field.Quoted {
			property = Schema{"type": "string"}
		}
		if err == nil {
			err = annotate(property, field)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.Name, err)
		}
		properties[field.Name] = property
		if !field.Optional {
			required = append(required, field.Name)
		}
	}
	if required != nil {
		schema["required"] = required
	}
	// The tags of a blank field are about the struct itself.
	for i := range t.NumField() {
		if field := t.Field(i); field.Name == "_" {
			if err := annotate(schema, Field{Type: t, Tag: field.Tag}); err != nil {
				return nil, err
			}
		}
	}
	return schema, nil
}

// annotate adds what a field's tags say.
func annotate(schema Schema, field Field) error {
	for tag, keyword := range map[string]string{"doc": "description", "pattern": "pattern", "format": "format"} {
		if text, ok := field.Tag.Lookup(tag); ok {
			schema[keyword] = text
		} else if strings.Contains(" "+string(field.Tag), " "+tag+`:"`) {
			return fmt.Errorf("tag %s is no Go string; double its backslashes", tag)
		}
	}
	for _, tag := range numericTags {
		if text, ok := field.Tag.Lookup(tag); ok {
			number, ok := unquoted(text).(json.Number)
			if !ok {
				return fmt.Errorf("tag %s: %q is no number", tag, text)
			}
			schema[tag] = number
		}
	}
	if text, ok := field.Tag.Lookup("default"); ok {
		value, err := literal(field, text)
		if err != nil {
			return fmt.Errorf("tag default: %w", err)
		}
		schema["default"] = value
	}
	if text, ok := field.Tag.Lookup("enum"); ok {
		if err := enumerate(schema, field, text); err != nil {
			return fmt.Errorf("tag enum: %w", err)
		}
	}
	if text, ok := field.Tag.Lookup("schema"); ok {
		extra, ok := unquoted(text).(Schema)
		if !ok {
			return fmt.Errorf("tag schema: %s is no JSON object", text)
		}
		if extra["type"] != nil || extra["x-kubernetes-int-or-string"] != nil {
			delete(schema, preserveUnknown)
		}
		maps.Copy(schema, extra)
	}
	return nil
}

// enumerate restricts a field, or the items of a list.
func enumerate(schema Schema, field Field, choices string) error {
	if items, ok := schema["items"].(Schema); ok {
		return enumerate(items, Field{Type: Member(field.Type, "")}, choices)
	}
	var values []any
	for choice := range strings.SplitSeq(choices, ",") {
		value, err := literal(field, strings.TrimSpace(choice))
		if err != nil {
			return err
		}
		values = append(values, value)
	}
	schema["enum"] = values
	return nil
}
