package capwasm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// An object that changes more often than this is left to the host's backoff.
const conflictRetries = 4

// Create creates an object, which then holds what is stored. Its status is not sent, since the
// API server would ignore it.
func (c Client[T]) Create(ctx context.Context, object T) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	tree, err := encode(object)
	if err != nil {
		return err
	}
	delete(tree, "status")
	if c.query.Version != "" {
		tree["apiVersion"] = strings.TrimPrefix(c.query.Group+"/"+c.query.Version, "/")
		tree["kind"] = c.query.Kind
	}
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	stored, err := host.Current().Create(c.about(&object.object().Metadata), data)
	if err != nil {
		return fromHost(err)
	}
	return readInto(object, stored, nil)
}

// Update writes your edits of an object, and nothing if there are none: first its metadata and
// spec, then its status through that subresource. The object then holds what is stored, if the
// plugin may get it.
//
// It fails with [ErrConflict] if another object has taken the name. If the edits replace an
// array, it does so after any change since the read.
func (c Client[T]) Update(ctx context.Context, object T) error {
	edits, err := editsOf(object)
	if err != nil || len(edits) == 0 {
		return err
	}
	arrays := patch.ReplacedArrays(object.object().stored(), edits)
	for _, array := range arrays {
		if !object.object().hasRead(array) {
			return invalidCall("cannot replace %s of %s without reading all of it", strings.Join(array, "."), object.object().Name)
		}
	}
	c.ifUnchanged = c.ifUnchanged || len(arrays) > 0

	status, hasStatus := edits["status"]
	if hasStatus && c.query.Subresource == "" {
		delete(edits, "status")
		if len(edits) > 0 {
			if _, err := c.send(ctx, object.object(), edits); err != nil {
				return err
			}
		}
		c, edits = c.Subresource("status"), patch.Object{"status": status}
	}
	reply, err := c.send(ctx, object.object(), edits)
	if err != nil {
		return err
	}
	return refresh(object, reply)
}

// Patch applies a JSON merge patch, which is anything that encodes as one. The object need only
// have a name. It then holds what is stored, if the plugin may get it.
func (c Client[T]) Patch(ctx context.Context, object T, mergePatch any) error {
	var changes patch.Object
	if err := shape.Convert(mergePatch, &changes); err != nil {
		return invalidCall("the patch of %s is no JSON object: %v", object.object().Name, err)
	}
	// On a copy, so that a change which the object does not show is not taken for an edit.
	unedited := *object.object()
	reply, err := c.send(ctx, &unedited, changes)
	if err != nil {
		return err
	}
	return refresh(object, reply)
}

// Modify edits an object that others write too, where the edit is right only in some states.
//
// edit reports whether the object is in such a state, and its changes are written only to the
// version that it saw. After a conflict it runs again on what the API server has, a few times.
// Modify returns false if edit declined, or the object is gone or replaced.
func (c Client[T]) Modify(ctx context.Context, object T, edit func(T) bool) (bool, error) {
	c = c.Namespace(c.about(&object.object().Metadata).Namespace).IfUnchanged().Live()
	for retries := 0; edit(object); retries++ {
		err := c.Update(ctx, object)
		if errors.Is(err, ErrConflict) && retries < conflictRetries {
			var fresh T
			if fresh, err = c.Get(ctx, object.object().Name); err == nil {
				if fresh.object().UID != object.object().UID {
					break
				}
				assign(object, fresh)
				continue
			}
		}
		if errors.Is(err, ErrNotFound) {
			break
		}
		return err == nil, err
	}
	return false, nil
}

// Delete deletes the very object that was read, and never a successor of the same name. An
// object that has only a name is deleted by that. gone is false while finalizers hold it, and
// true if it never existed.
func (c Client[T]) Delete(ctx context.Context, object T) (gone bool, err error) {
	query, err := c.toWrite(ctx, object.object())
	if err != nil {
		return false, err
	}
	gone, err = host.Current().Delete(query)
	return gone, fromHost(err)
}

func (c Client[T]) toWrite(ctx context.Context, object *Object) (host.Query, error) {
	query := c.about(&object.Metadata)
	query.UID = object.UID
	if c.ifUnchanged {
		if object.ResourceVersion == "" {
			return query, invalidCall("cannot tell whether %s has changed, since it was not read", object.Name)
		}
		query.ResourceVersion = object.ResourceVersion
	}
	return query, ctx.Err()
}

func (c Client[T]) send(ctx context.Context, object *Object, changes patch.Object) ([]byte, error) {
	query, err := c.toWrite(ctx, object)
	if err != nil {
		return nil, err
	}
	query.Subresource = c.query.Subresource
	data, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	reply, err := host.Current().Patch(query, data)
	if err != nil {
		return nil, fromHost(err)
	}
	// After an unconditional write the new version may cover changes that we have not seen,
	// so it is only taken together with the whole object.
	if c.ifUnchanged {
		written, err := read[*Object](reply, nil)
		if err != nil {
			return nil, err
		}
		object.ResourceVersion = written.ResourceVersion
		if err := object.markSent(patch.Object{"metadata": patch.Object{"resourceVersion": written.ResourceVersion}}); err != nil {
			return nil, err
		}
	}
	return reply, object.markSent(changes)
}

// refresh takes over the reply to a patch, unless that is the mere identity which a plugin gets
// that may not read the object.
func refresh(object Resource, reply []byte) error {
	written, err := read[*Object](reply, nil)
	if err != nil || written.CreationTimestamp.IsZero() {
		return err
	}
	return readInto(object, reply, nil)
}

// hasRead reports whether all that is under a path was read.
func (o *Object) hasRead(keys []string) bool {
	if !o.isRead() {
		return false
	}
	return len(o.origin.fields) == 0 || slices.ContainsFunc(o.origin.fields, func(field string) bool {
		prefix := patch.Keys(field)
		return len(prefix) <= len(keys) && slices.Equal(prefix, keys[:len(prefix)])
	})
}
