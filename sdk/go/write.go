package capwasm

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// maxConflictRetries is how often Modify retries after a conflict before it returns the error.
const maxConflictRetries = 4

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
	stored, err := host.Current().Create(c.objectQuery(&object.object().Metadata), data)
	if err != nil {
		return fromHost(err)
	}
	return readInto(object, stored, nil)
}

// CreateIfAbsent works like [Client.Create], but reports false instead of failing if the name is taken.
func (c Client[T]) CreateIfAbsent(ctx context.Context, object T) (created bool, err error) {
	if err = c.Create(ctx, object); errors.Is(err, ErrAlreadyExists) {
		return false, nil
	}
	return err == nil, err
}

// Update writes your edits of an object: first its metadata and spec, and then its status through
// the subresource. It sends nothing if there are no edits. Afterwards object holds the stored
// state, if the plugin may get it.
//
// It fails with [ErrConflict] if the object was replaced by another of the same name. If the edits
// replace an array, it also fails if the object has changed in any way since it was read.
func (c Client[T]) Update(ctx context.Context, object T) error {
	before, after, err := versionsOf(object, nil)
	if err != nil {
		return err
	}
	edit, err := encodeEdit(before, after)
	if edit == nil {
		return err
	}
	known := object.object()
	query, err := c.writeQuery(ctx, known)
	if err != nil {
		return err
	}
	query.Subresource, query.Fields = c.query.Subresource, []string{"metadata.name"}
	if known.isRead() {
		query.Fields = known.origin.fields
	}
	stored, err := json.Marshal(known.stored())
	if err != nil {
		return err
	}
	reply, err := host.Current().Update(query, stored, *edit)
	if err != nil {
		return fromHost(err)
	}
	var result struct {
		Object  json.RawMessage
		IsWhole bool
	}
	if err := json.Unmarshal(reply, &result); err != nil {
		return err
	}
	if result.IsWhole {
		return readInto(object, result.Object, nil)
	}
	known.origin = &origin{stored: result.Object, fields: query.Fields, isRead: known.isRead()}
	known.ResourceVersion, _ = known.Field("metadata.resourceVersion").(string)
	return nil
}

// Patch applies a JSON merge patch, which is anything that encodes as one. The object need only
// have a name. It then holds what is stored, if the plugin may get it.
func (c Client[T]) Patch(ctx context.Context, object T, mergePatch any) error {
	var changes patch.Object
	if err := shape.Convert(mergePatch, &changes); err != nil {
		return invalidCall("the patch of %s is no JSON object: %v", object.object().Name, err)
	}
	query, err := c.writeQuery(ctx, object.object())
	if err != nil {
		return err
	}
	query.Subresource = c.query.Subresource
	data, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	reply, err := host.Current().Patch(query, data)
	if err != nil {
		return fromHost(err)
	}
	// If the plugin may not get the object, the reply has only its identifying fields.
	written, err := read[*Object](reply, nil)
	if err != nil || written.CreationTimestamp.IsZero() {
		return err
	}
	return readInto(object, reply, nil)
}

// Modify edits an object that other controllers also write, when the edit is valid only in some
// states.
//
// edit changes the object and returns true, or returns false to decline. Its changes are written
// only to the version that it saw. After a conflict, it runs again on the API server's current
// object, up to four times. Modify returns false if edit declined, or if the object was deleted or
// replaced.
func (c Client[T]) Modify(ctx context.Context, object T, edit func(T) bool) (bool, error) {
	c = c.Namespace(c.objectQuery(&object.object().Metadata).Namespace).IfUnchanged().Live()
	for retries := 0; edit(object); retries++ {
		err := c.Update(ctx, object)
		if errors.Is(err, ErrConflict) && retries < maxConflictRetries {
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

// Delete deletes the object that was read, and never a newer object with the same name. An object
// that has only a name is deleted by name. gone is true if the object is gone or never existed, and
// false if finalizers still keep it.
func (c Client[T]) Delete(ctx context.Context, object T) (gone bool, err error) {
	query, err := c.writeQuery(ctx, object.object())
	if err != nil {
		return false, err
	}
	gone, err = host.Current().Delete(query)
	return gone, fromHost(err)
}

func (c Client[T]) writeQuery(ctx context.Context, object *Object) (host.Query, error) {
	query := c.objectQuery(&object.Metadata)
	query.UID = object.UID
	if c.ifUnchanged {
		if object.ResourceVersion == "" {
			return query, invalidCall("cannot tell whether %s has changed, since it was not read", object.Name)
		}
		query.ResourceVersion = object.ResourceVersion
	}
	return query, ctx.Err()
}
