package capwasm

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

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
// It remembers how it was read, so that writing it sends your edits and nothing else. Fields
// that the struct lacks survive, and neither a default nor a zero value that was filled in is
// written: use a pointer for a field that must be stored even when it is false or empty. In a
// slice that you change, an item keeps its unknown fields if you left it alone, or if it is
// recognisable by its uid, name or type.
type Object struct {
	Metadata `json:"metadata,omitzero"`

	origin *origin // a pointer, so that printing shows none of it
}

type origin struct {
	stored []byte
	fields []string // the paths that were asked for; none if it was read whole
	isRead bool     // else stored has only what was sent
}

func (o *Object) object() *Object { return o }

// Field is the value at a path as it was read, whether or not the struct has it, or nil.
// Numbers are of type [json.Number]. The path cannot enter an array.
func (o *Object) Field(path string) any { return patch.At(o.stored(), patch.Keys(path)...) }

// Condition finds a condition as it was read, whether or not the struct has them.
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

// AsOwner is a reference to an object that was read, for another that it keeps alive.
func (o *Object) AsOwner() OwnerReference {
	stored := o.stored()
	owner := OwnerReference{Name: o.Name, UID: o.UID}
	owner.APIVersion, _ = stored["apiVersion"].(string)
	owner.Kind, _ = stored["kind"].(string)
	return owner
}

// Adopt makes o the controller of child, and hands down the labels that put child in the same
// Cluster and under the same host.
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

// stored is the object as it was read, and only its identity if it never was.
func (o *Object) stored() (tree patch.Object) {
	if o.origin == nil || shape.Unmarshal(o.origin.stored, &tree) != nil {
		return patch.Object{"metadata": patch.Object{"name": o.Name, "namespace": o.Namespace}}
	}
	return tree
}

// markSent makes a patch part of what counts as read, so that it is not sent again.
func (o *Object) markSent(sent patch.Object) error {
	data, err := json.Marshal(patch.Apply(o.stored(), sent))
	if err != nil {
		return err
	}
	var updated origin
	if o.origin != nil {
		updated = *o.origin
	}
	updated.stored = data
	o.origin = &updated
	return nil
}

// Unstructured is an object of any kind.
type Unstructured struct {
	Object
	// Content has the fields beside apiVersion, kind and metadata. Numbers that were read are
	// of type [json.Number].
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

// readInto replaces all of resource, or on an error nothing.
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

// editsOf is the merge patch of the edits since resource was read. Decoding it again is cheaper
// than keeping a copy, since few objects are ever written.
func editsOf(resource Resource) (patch.Object, error) {
	stored := resource.object().stored()
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	unedited, decode := newLike(resource), shape.Unmarshal
	if resource.object().isRead() {
		decode = shape.Decode // It got the defaults then.
	}
	if err := decode(data, unedited); err != nil {
		return nil, err
	}
	before, err := encode(unedited)
	if err != nil {
		return nil, err
	}
	after, err := encode(resource)
	if err != nil {
		return nil, err
	}
	return patch.Diff(reflect.TypeOf(resource), stored, before, after), nil
}
