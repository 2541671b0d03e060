package capwasm

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// Resource is a pointer to a struct that embeds [Object].
type Resource interface{ object() *Object }

// Object makes a struct that embeds it a Kubernetes object:
//
//	type Rack struct {
//		capwasm.Object
//		Spec   RackSpec   `json:"spec"`
//		Status RackStatus `json:"status"`
//	}
//
// The object remembers what was read, so a write sends your edits and nothing else. Fields that the
// struct lacks are kept, and a default or a zero value that was filled in is not written. Use a
// pointer for a field that must be stored even when it is false or empty. In a slice that you
// change, an item keeps its unknown fields if you did not edit it, or if it can be matched by its
// uid, name or type.
type Object struct {
	Metadata `json:"metadata,omitzero"`

	origin *origin // a pointer, so that printing shows none of it
}

type origin struct {
	stored []byte
	fields []string // the paths that were asked for; none if it was read whole
	isRead bool     // if false, stored has only what was sent
}

func (o *Object) object() *Object { return o }

// Field returns the value at a path as it was read, whether or not the struct models it, or nil.
// Numbers are of type [json.Number]. The path cannot go into an array.
func (o *Object) Field(path string) any { return patch.At(o.stored(), patch.Keys(path)...) }

// Condition returns a condition as it was read, whether or not the struct models conditions.
func (o *Object) Condition(conditionType string) (Condition, bool) {
	conditions, _ := o.Field("status.conditions").([]any)
	for _, found := range conditions {
		var condition Condition
		if patch.At(found, "type") == conditionType && shape.Convert(found, &condition) == nil {
			return condition, true
		}
	}
	return Condition{}, false
}

// AsOwner returns an owner reference to an object that was read. It is not a controller reference;
// for that, use [Object.Adopt].
func (o *Object) AsOwner() OwnerReference {
	stored := o.stored()
	owner := OwnerReference{Name: o.Name, UID: o.UID}
	owner.APIVersion, _ = stored["apiVersion"].(string)
	owner.Kind, _ = stored["kind"].(string)
	return owner
}

// Adopt makes o the controller of child, and copies the cluster-name and watch-filter labels to it.
// The child then belongs to the same Cluster and is handled by the same host.
func (o *Object) Adopt(child Resource) {
	adopted, controller := child.object(), o.AsOwner()
	controller.Controller = true
	others := slices.DeleteFunc(adopted.OwnerReferences, func(owner OwnerReference) bool {
		return owner.Controller || owner.UID == o.UID
	})
	adopted.OwnerReferences = append(others, controller)
	adopted.makeMaps()
	for key, value := range map[string]string{ClusterNameLabel: o.ClusterName(), WatchFilterLabel: o.Labels[WatchFilterLabel]} {
		if value != "" {
			adopted.Labels[key] = value
		}
	}
}

func (o *Object) makeMaps() {
	if o.Labels == nil {
		o.Labels = map[string]string{}
	}
	if o.Annotations == nil {
		o.Annotations = map[string]string{}
	}
}

func (o *Object) isRead() bool { return o.origin != nil && o.origin.isRead }

// stored returns the object as it was read, or only its name and namespace if it was never read.
func (o *Object) stored() (tree patch.Object) {
	if o.origin == nil || shape.Unmarshal(o.origin.stored, &tree) != nil {
		return patch.Object{"metadata": patch.Object{"name": o.Name, "namespace": o.Namespace}}
	}
	return tree
}

// Unstructured is an object of any kind.
type Unstructured struct {
	Object
	// Content holds every field except apiVersion, kind and metadata. Numbers that were read are of
	// type [json.Number].
	Content map[string]any `json:"-"`
}

// MarshalJSON implements [json.Marshaler].
func (u Unstructured) MarshalJSON() ([]byte, error) {
	members := map[string]any{}
	maps.Copy(members, u.Content)
	members["metadata"] = u.Metadata
	return json.Marshal(members)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (u *Unstructured) UnmarshalJSON(data []byte) error {
	if err := shape.Unmarshal(data, &u.Content); err != nil {
		return err
	}
	err := shape.Convert(u.Content["metadata"], &u.Metadata)
	delete(u.Content, "apiVersion")
	delete(u.Content, "kind")
	delete(u.Content, "metadata")
	return err
}

func newLike(resource Resource) Resource {
	return reflect.New(reflect.TypeOf(resource).Elem()).Interface().(Resource)
}

func read[T Resource](data []byte, fields []string) (none T, _ error) {
	resource := newLike(none)
	if err := readInto(resource, data, fields); err != nil {
		return none, err
	}
	return resource.(T), nil
}

// readInto replaces all of resource with the decoded data. After an error, resource is unchanged.
func readInto(resource Resource, data []byte, fields []string) error {
	fresh := newLike(resource)
	err := shape.Decode(data, fresh)
	object := fresh.object()
	object.origin = &origin{stored: data, fields: fields, isRead: true}
	if err != nil {
		return Fail("InvalidObject", "cannot decode %v %v: %w", object.Field("kind"), object.Field("metadata.name"), err)
	}
	object.makeMaps()
	assign(resource, fresh)
	return nil
}

func assign(to, from Resource) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }

func encode(resource Resource) (tree patch.Object, _ error) {
	if err := shape.Convert(resource, &tree); err != nil {
		return nil, invalidCall("cannot encode %s: %v", resource.object().Name, err)
	}
	patch.DropNulls(tree)
	return tree, nil
}

// versionsOf returns the part of resource that its type models, before and after its edits. Those
// are the edits since it was read, unless since is a later version.
func versionsOf(resource Resource, since patch.Object) (before, after patch.Object, err error) {
	stored := resource.object().stored()
	if before = since; before == nil {
		if before, err = unedited(resource, stored); err != nil {
			return nil, nil, err
		}
	}
	if after, err = encode(resource); err != nil {
		return nil, nil, err
	}
	patch.KeepEmptied(reflect.TypeOf(resource), stored, before, after)
	return before, after, nil
}

// unedited decodes the object again. That is cheaper than keeping a copy, because few objects are
// ever written.
func unedited(resource Resource, stored patch.Object) (patch.Object, error) {
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	fresh, decode := newLike(resource), shape.Unmarshal
	if resource.object().isRead() {
		decode = shape.Decode // It got the defaults then.
	}
	if err := decode(data, fresh); err != nil {
		return nil, err
	}
	return encode(fresh)
}

// encodeEdit returns nil if the two versions are equal.
func encodeEdit(before, after patch.Object) (_ *host.Edit, err error) {
	if reflect.DeepEqual(before, after) {
		return nil, nil
	}
	var edit host.Edit
	if edit.Before, err = json.Marshal(before); err != nil {
		return nil, err
	}
	if edit.After, err = json.Marshal(after); err != nil {
		return nil, err
	}
	return &edit, nil
}
