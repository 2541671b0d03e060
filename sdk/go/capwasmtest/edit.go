package capwasmtest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

func (p *pass) StageEdit(edit host.Edit) error {
	defer p.lock()()
	return p.stage(encode(p.t, p.mergePatch(p.stagedSubject(), edit)))
}

func (p *pass) Update(q host.Query, stored []byte, edit host.Edit) ([]byte, error) {
	known := &entry{tree: p.Management.parse(string(stored))}
	changes := p.mergePatch(known.tree, edit)
	readVersion := known.text("metadata.resourceVersion")
	for _, array := range replacedArrays(known.tree, changes) {
		if readVersion == "" || !selects(q.Fields, array) {
			return nil, refusal(capwasm.CodeInvalid, "cannot replace %s of %s without reading all of it", strings.Join(array, "."), q.Name)
		}
		q.ResourceVersion = cmp.Or(q.ResourceVersion, readVersion)
	}
	q.UID = cmp.Or(q.UID, known.text("metadata.uid"))

	isWhole := false
	write := func(subresource string, changes patch.Object) error {
		q.Subresource = subresource
		reply, err := p.toEntry(p.Patch(q, encode(p.t, changes)))
		if err != nil {
			return err
		}
		known.tree = patch.Apply(known.tree, changes).(patch.Object)
		// After an unconditional write, the new version may include changes that were never read.
		if q.ResourceVersion != "" {
			q.ResourceVersion = reply.text("metadata.resourceVersion")
			known.tree = patch.Apply(known.tree, nest("metadata", nest("resourceVersion", q.ResourceVersion))).(patch.Object)
		}
		if reply.text("metadata.creationTimestamp") != "" {
			known, isWhole = reply, true
		}
		return nil
	}
	status, hasStatus := changes["status"]
	if hasStatus = hasStatus && q.Subresource == ""; hasStatus {
		delete(changes, "status")
	}
	if len(changes) > 0 {
		if err := write(q.Subresource, changes); err != nil {
			return nil, err
		}
	}
	if hasStatus {
		if err := write("status", nest("status", status)); err != nil {
			return nil, err
		}
	}
	return encode(p.t, patch.Object{"object": known.tree, "isWhole": isWhole}), nil
}

// selects reports whether a read of these fields returns everything under a path.
func selects(fields, keys []string) bool {
	return len(fields) == 0 || slices.ContainsFunc(fields, func(field string) bool {
		prefix := patch.Keys(field)
		return len(prefix) <= len(keys) && slices.Equal(prefix, keys[:len(prefix)])
	})
}

func (p *pass) mergePatch(stored any, edit host.Edit) patch.Object {
	return diffMembers(stored, p.Management.parse(string(edit.Before)), p.Management.parse(string(edit.After)))
}

func diffMembers(stored any, before, after patch.Object) patch.Object {
	changes := patch.Object{}
	for key := range before {
		if _, kept := after[key]; !kept {
			changes[key] = nil
		}
	}
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			changes[key] = diff(patch.At(stored, key), before[key], value)
		}
	}
	return changes
}

func diff(stored, before, after any) any {
	switch after := after.(type) {
	case patch.Object:
		if before, ok := before.(patch.Object); ok {
			return diffMembers(stored, before, after)
		}
	case []any:
		stored, _ := stored.([]any)
		if before, ok := before.([]any); ok && len(stored) == len(before) {
			return rebuildArray(stored, before, after)
		}
	}
	return after
}

// rebuildArray builds the replacement for an edited array. A merge patch replaces the whole array, so
// each item that stays must keep the stored fields that the plugin's type does not model.
func rebuildArray(stored, before, after []any) []any {
	if reflect.DeepEqual(stored, before) {
		return after
	}
	rebuilt := slices.Clone(after)
	claimed, matched := make([]bool, len(before)), make([]bool, len(after))
	// Unchanged items are matched first, so that an edited item cannot take their place.
	for _, matches := range []func(old, edited any) bool{reflect.DeepEqual, patch.SameIdentity} {
		for i, edited := range after {
			for j := 0; j < len(before) && !matched[i]; j++ {
				if !claimed[j] && matches(before[j], edited) {
					claimed[j], matched[i] = true, true
					rebuilt[i] = patch.Apply(stored[j], diff(stored[j], before[j], edited))
				}
			}
		}
	}
	return rebuilt
}

// replacedArrays lists the paths at which a patch replaces or removes an array.
func replacedArrays(stored, changes any) (paths [][]string) {
	if members, ok := changes.(patch.Object); ok {
		for key, change := range members {
			for _, below := range replacedArrays(patch.At(stored, key), change) {
				paths = append(paths, append([]string{key}, below...))
			}
		}
		return paths
	}
	_, was := stored.([]any)
	if _, is := changes.([]any); was || is {
		return [][]string{nil}
	}
	return nil
}
