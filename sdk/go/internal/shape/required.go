package shape

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// DecodeWhole works like [Decode], but fails if a required field is absent or null. Otherwise the
// zero value could be mistaken for real data.
func DecodeWhole(data []byte, into any) error {
	if err := Decode(data, into); err != nil {
		return err
	}
	var tree any
	if err := Unmarshal(data, &tree); err != nil {
		return err
	}
	t := reflect.TypeOf(into).Elem()
	if tree == nil && t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface {
		return fmt.Errorf("it is null")
	}
	return checkRequired(t, tree, "")
}

func checkRequired(t reflect.Type, tree any, path string) error {
	if t = Deref(t); isCustom(t) || t.Kind() == reflect.Interface {
		return nil
	}
	switch tree := tree.(type) {
	case []any:
		for index, item := range tree {
			if err := checkRequired(Member(t, ""), item, fmt.Sprintf("%s[%d]", path, index)); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, field := range membersOf(t, tree) {
			member, path := lookUp(tree, field.Name), strings.TrimPrefix(path+"."+field.Name, ".")
			if member == nil && !field.Optional {
				return fmt.Errorf("%s is missing", path)
			}
			if err := checkRequired(field.Type, member, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// membersOf lists a struct's fields, or the entries that a map has.
func membersOf(t reflect.Type, tree map[string]any) (members []Field) {
	if t.Kind() == reflect.Struct {
		return Fields(t)
	}
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		members = append(members, Field{Name: key, Type: Member(t, key), Optional: true})
	}
	return members
}

// lookUp ignores case, as encoding/json does.
func lookUp(tree map[string]any, name string) any {
	if member, ok := tree[name]; ok {
		return member
	}
	for key, member := range tree {
		if strings.EqualFold(key, name) {
			return member
		}
	}
	return nil
}
