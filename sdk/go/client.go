package capwasm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Client reads and writes the objects of one kind, in the subject's namespace of the management
// cluster unless told otherwise. It is a value: methods that narrow it return a copy, and it can
// be kept in a package's variable.
//
// Reads are subscriptions, so ask for little: filter lists here and not in your own code, and
// name the [Client.Fields] that you need. No read is older than a write that the API server has
// acknowledged to this host.
type Client[T Resource] struct {
	query       host.Query
	ifUnchanged bool
	err         error // a mistake in a filter, for the list to report
}

// NewClient returns a client for a kind that T models. T may be *[Unstructured].
func NewClient[T Resource](kind Kind) Client[T] {
	return Client[T]{query: host.Query{
		Group: kind.Group, Version: kind.Version, Kind: kind.Name,
		Resource: kind.resource(), ClusterScoped: kind.ClusterScoped,
	}}
}

// Namespace uses this namespace. An empty one, as in a reference that leaves it out, means the
// subject's.
func (c Client[T]) Namespace(namespace string) Client[T] {
	c.query.Namespace, c.query.AllNamespaces = namespace, false
	return c
}

// AllNamespaces lists across namespaces.
func (c Client[T]) AllNamespaces() Client[T] {
	c.query.Namespace, c.query.AllNamespaces = "", true
	return c
}

// Workload uses the workload cluster of the subject's Cluster. While that cannot be reached,
// calls fail at once with [CodeNotSent], and the subject is woken when it recovers.
func (c Client[T]) Workload() Client[T] {
	c.query.Workload = true
	return c
}

// Live asks the API server instead of trusting the cache. It still subscribes.
func (c Client[T]) Live() Client[T] {
	c.query.Live = true
	return c
}

// OnlyShared gets and lists only what is open to the subject's namespace: its own objects, those
// that their owners share with it, and those without a namespace unless they are confined to others.
func (c Client[T]) OnlyShared() Client[T] {
	c.query.OnlyShared = true
	return c
}

// Fields reads only these paths, and an object's identity. Only a change in them wakes the
// subject. A path is such as "spec.serverRef.name" or `metadata.labels.example\.com/rack`.
func (c Client[T]) Fields(paths ...string) Client[T] {
	c.query.Fields = slices.Concat(c.query.Fields, paths)
	return c
}

// WhereLabel lists objects whose label passes a test.
func (c Client[T]) WhereLabel(key string, operator Operator, values ...string) Client[T] {
	filter, err := labelFilter(key, operator, values)
	c.query.LabelFilters = append(slices.Clip(c.query.LabelFilters), filter)
	return c.mistaken(err)
}

// WhereField lists objects whose field passes a test. Values are strings, numbers or booleans.
func (c Client[T]) WhereField(path string, operator Operator, values ...any) Client[T] {
	var encoded []string
	for _, value := range values {
		data, err := json.Marshal(value)
		c, encoded = c.mistaken(err), append(encoded, string(data))
	}
	filter, err := newFilter("field", path, operator, encoded)
	c.query.FieldFilters = append(slices.Clip(c.query.FieldFilters), filter)
	return c.mistaken(err)
}

// Selector lists objects that a selector picks. One that Kubernetes would refuse fails the list
// with the reason InvalidSelector.
func (c Client[T]) Selector(selector LabelSelector) Client[T] {
	for _, test := range selector.requirements() {
		c = c.WhereLabel(test.Key, test.Operator, test.Values...)
	}
	return c
}

// Limit lists at most this many objects; zero is no limit. Those beyond wake nobody.
func (c Client[T]) Limit(limit uint32) Client[T] {
	c.query.Limit = limit
	return c
}

// Subresource sends updates and patches to a subresource, such as "approval".
func (c Client[T]) Subresource(name string) Client[T] {
	c.query.Subresource = name
	return c
}

// IfUnchanged makes updates, patches and deletes fail with [ErrConflict] if the object has
// changed at all since it was read, as a claim on it must.
func (c Client[T]) IfUnchanged() Client[T] {
	c.ifUnchanged = true
	return c
}

func (c Client[T]) mistaken(err error) Client[T] {
	if c.err == nil {
		c.err = err
	}
	return c
}

// Get reads the object of this name; filters do not apply. If there is none it returns
// [ErrNotFound], which is not retried, since the object's arrival starts the next pass.
func (c Client[T]) Get(ctx context.Context, name string) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	query := c.about(&Metadata{Name: name})
	query.Live, query.OnlyShared, query.Fields = c.query.Live, c.query.OnlyShared, c.query.Fields
	data, err := host.Current().Get(query)
	if err != nil {
		return none, fromHost(err)
	}
	if data == nil {
		message := fmt.Sprintf("%s %s does not exist", query.Kind, name)
		if query.Namespace != "" {
			message += " in " + query.Namespace
		}
		return none, notFound("NotFound", message)
	}
	return read[T](data, query.Fields)
}

// List reads the objects that pass the filters, sorted by namespace, then name.
func (c Client[T]) List(ctx context.Context) ([]T, error) {
	items, _, err := c.Page(ctx, "")
	return items, err
}

// Page reads up to [Client.Limit] objects: from the start if cursor is empty, else after an
// earlier page. next is empty after the last page, and may lead to an empty one.
func (c Client[T]) Page(ctx context.Context, cursor string) (items []T, next string, err error) {
	if err := c.mistaken(ctx.Err()).err; err != nil {
		return nil, "", err
	}
	query := c.query
	query.Cursor, query.Subresource = cursor, ""
	found, next, err := host.Current().List(query)
	if err != nil {
		return nil, "", fromHost(err)
	}
	items = make([]T, len(found))
	for i, data := range found {
		if items[i], err = read[T](data, query.Fields); err != nil {
			return nil, "", err
		}
	}
	return items, next, nil
}

// Event records an event on an object of the management cluster that the plugin may get.
func (c Client[T]) Event(ctx context.Context, object T, eventType EventType, reason, message string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	event := host.Event{Warning: eventType == EventWarning, Reason: reason, Message: message}
	return fromHost(host.Current().EventOn(c.about(&object.object().Metadata), event))
}

// about is the query for one object, with nothing that shapes a read.
func (c Client[T]) about(object *Metadata) host.Query {
	query := host.Query{
		Group: c.query.Group, Version: c.query.Version, Kind: c.query.Kind,
		Resource: c.query.Resource, ClusterScoped: c.query.ClusterScoped,
		Namespace: object.Namespace, Name: object.Name, Workload: c.query.Workload,
	}
	if query.Namespace == "" {
		query.Namespace = c.query.Namespace
	}
	return query
}
