package patch

import (
	"reflect"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// KeepEmptied puts back into after, as empty objects, the maps and structs that omitempty and
// omitzero have dropped because the last member that the plugin knows of is gone. Their absence
// would tell the host to remove the members that others wrote too, as a nil pointer does.
//
// stored is the object that the host returned, before is the part of it that the plugin's type t
// models, and after is that part with the edits.
func KeepEmptied(t reflect.Type, stored, before, after Object) {
	keepInObject(t, stored, before, after, true)
}

func keepInObject(t reflect.Type, stored any, before, after Object, isRoot bool) {
	for key, old := range before {
		field := shape.Member(t, key)
		if edited, kept := after[key]; kept {
			keepIn(field, At(stored, key), old, edited)
			continue
		}
		members, isObject := old.(Object)
		isEmptied := field.Kind() == reflect.Map || field.Kind() == reflect.Struct
		if !isObject || !isEmptied || shape.Deref(t).Kind() != reflect.Struct {
			continue
		}
		emptied := Object{}
		keepInObject(field, At(stored, key), members, emptied, false)
		if isRoot || field.Kind() == reflect.Map || len(emptied) > 0 || hasOtherMembers(At(stored, key), members) {
			after[key] = emptied
		}
	}
}

func keepIn(t reflect.Type, stored, before, after any) {
	switch after := after.(type) {
	case Object:
		if before, ok := before.(Object); ok {
			keepInObject(t, stored, before, after, false)
		}
	case []any:
		stored, _ := stored.([]any)
		before, _ := before.([]any)
		if len(stored) != len(before) || reflect.DeepEqual(stored, before) || reflect.DeepEqual(before, after) {
			return
		}
		for _, edited := range after {
			index := slices.IndexFunc(before, func(old any) bool { return SameIdentity(old, edited) })
			if index >= 0 && !slices.ContainsFunc(before[index:], func(old any) bool { return reflect.DeepEqual(old, edited) }) {
				keepIn(shape.Member(t, ""), stored[index], before[index], edited)
			}
		}
	}
}

func hasOtherMembers(stored any, known Object) bool {
	members, _ := stored.(Object)
	for key := range members {
		if known[key] == nil {
			return true
		}
	}
	return false
}

// SameIdentity reports whether two list items are the same entry, by their uid, name or type.
func SameIdentity(old, edited any) bool {
	for _, key := range []string{"uid", "name", "type"} {
		if identity := At(old, key); identity != nil {
			return reflect.DeepEqual(identity, At(edited, key))
		}
	}
	return false
}
