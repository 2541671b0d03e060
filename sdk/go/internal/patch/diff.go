package patch

import (
	"reflect"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// Diff returns the merge patch for a plugin's edits, which is empty if there are none. stored is
// the object that the host returned, before is the part of it that the plugin's type t models, and
// after is that part with the edits.
func Diff(t reflect.Type, stored any, before, after Object) Object {
	return diffMembers(t, stored, before, after, true)
}

func diffMembers(t reflect.Type, stored any, before, after Object, isRoot bool) Object {
	patch := Object{}
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			patch[key] = diff(shape.Member(t, key), At(stored, key), before[key], value)
		}
	}
	for key, old := range before {
		if _, kept := after[key]; kept {
			continue
		}
		patch[key] = nil
		// omitempty and omitzero drop a map or a struct once the last member that the author
		// knows of is gone. Members that others wrote must stay. A nil pointer removes all.
		members, isObject := old.(Object)
		field := shape.Member(t, key)
		isEmptied := field.Kind() == reflect.Map || field.Kind() == reflect.Struct
		if isObject && isEmptied && shape.Deref(t).Kind() == reflect.Struct {
			emptied := diffMembers(field, At(stored, key), members, nil, false)
			hasOthers := len(Apply(At(stored, key), emptied).(Object)) > 0
			if hasOthers || isRoot || field.Kind() == reflect.Map {
				patch[key] = emptied
			}
		}
	}
	return patch
}

func diff(t reflect.Type, stored, before, after any) any {
	switch after := after.(type) {
	case Object:
		if before, ok := before.(Object); ok {
			return diffMembers(t, stored, before, after, false)
		}
	case []any:
		stored, _ := stored.([]any)
		if before, ok := before.([]any); ok && len(stored) == len(before) {
			return rebuildArray(shape.Member(t, ""), stored, before, after)
		}
	}
	return after
}

// rebuildArray builds the replacement for an edited array. A merge patch replaces the whole array, so
// each item that stays must keep the stored fields that the plugin's type does not model.
func rebuildArray(item reflect.Type, stored, before, after []any) []any {
	if reflect.DeepEqual(stored, before) {
		return after
	}
	rebuilt := slices.Clone(after)
	claimed, matched := make([]bool, len(before)), make([]bool, len(after))
	// Unchanged items are matched first, so that an edited item cannot take their place.
	for _, matches := range []func(old, edited any) bool{reflect.DeepEqual, sameIdentity} {
		for i, edited := range after {
			for j := 0; j < len(before) && !matched[i]; j++ {
				if !claimed[j] && matches(before[j], edited) {
					claimed[j], matched[i] = true, true
					rebuilt[i] = Apply(stored[j], diff(item, stored[j], before[j], edited))
				}
			}
		}
	}
	return rebuilt
}

// sameIdentity reports whether two list items are the same entry, by their uid, name or type.
func sameIdentity(old, edited any) bool {
	for _, key := range []string{"uid", "name", "type"} {
		if identity := At(old, key); identity != nil {
			return reflect.DeepEqual(identity, At(edited, key))
		}
	}
	return false
}

// ReplacedArrays lists the paths at which a patch replaces or removes an array.
func ReplacedArrays(stored, patch any) [][]string {
	var paths [][]string
	if changes, ok := patch.(Object); ok {
		for key, change := range changes {
			for _, below := range ReplacedArrays(At(stored, key), change) {
				paths = append(paths, append([]string{key}, below...))
			}
		}
		return paths
	}
	_, was := stored.([]any)
	if _, is := patch.([]any); was || is {
		return [][]string{nil}
	}
	return nil
}
