// Package patch applies JSON merge patches and prepares edits, on trees as encoding/json decodes them.
package patch

import (
	"maps"
	"strings"
)

// Object is a JSON object.
type Object = map[string]any

// Apply returns target with a merge patch applied, and changes neither.
func Apply(target, patch any) any {
	changes, ok := patch.(Object)
	if !ok {
		return patch
	}
	merged := Object{}
	if members, ok := target.(Object); ok {
		maps.Copy(merged, members)
	}
	for key, change := range changes {
		if change == nil {
			delete(merged, key)
		} else {
			merged[key] = Apply(merged[key], change)
		}
	}
	return merged
}

// DropNulls removes null members, which is how nil encodes and means "absent" to Kubernetes.
func DropNulls(tree any) {
	switch tree := tree.(type) {
	case Object:
		for key, member := range tree {
			if member == nil {
				delete(tree, key)
			}
			DropNulls(member)
		}
	case []any:
		for _, item := range tree {
			DropNulls(item)
		}
	}
}

// At returns the value under these keys, or nil.
func At(tree any, keys ...string) any {
	for _, key := range keys {
		members, _ := tree.(Object)
		tree = members[key]
	}
	return tree
}

// Keys splits a field path at its dots. A backslash takes the next character literally.
func Keys(path string) []string {
	var keys []string
	var key strings.Builder
	for i := 0; i < len(path); i++ {
		switch {
		case path[i] == '\\' && i+1 < len(path):
			i++
			key.WriteByte(path[i])
		case path[i] == '.':
			keys = append(keys, key.String())
			key.Reset()
		default:
			key.WriteByte(path[i])
		}
	}
	return append(keys, key.String())
}
