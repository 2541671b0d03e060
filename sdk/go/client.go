package capwasm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Client reads and writes the objects of one kind. By default it uses the subject's namespace in
// the management cluster. A Client is a value: the methods that configure it return a copy, and it
// can be kept in a package variable.
//
// Every read is a subscription: the subject gets another pass when the result would change. To
// avoid needless passes, filter lists in the query rather than in your own code, and select only
// the fields that you need. See [Client.Fields]. A read always reflects the writes that the API
// server has acknowledged to this host.
type Client[T Resource] struct {
	query       host.Query
	ifUnchanged bool
	err         error // the first invalid filter, which the next list reports
}

// NewClient returns a client for a kind that T models. T may be *[Unstructured].
func NewClient[T Resource](kind Kind) Client[T] {
	return Client[T]{query: host.Query{
		Group: kind.Group, Version: kind.Version, Kind: kind.Name,
		Resource: kind.resource(), ClusterScoped: kind.ClusterScoped,
	}}
}

// Namespace uses this namespace. An empty string means the subject's namespace, as it does in a
// reference.
func (c Client[T]) Namespace(namespace string) Client[T] {
	c.query.Namespace, c.query.AllNamespaces = namespace, false
	return c
}

// AllNamespaces lists across namespaces.
func (c Client[T]) AllNamespaces() Client[T] {
	c.query.Namespace, c.query.AllNamespaces = "", true
	return c
}

// Workload uses the workload cluster of the subject's Cluster. While that cluster is unreachable,
// calls fail at once with [CodeNotSent], and the subject gets another pass when it recovers.
func (c Client[T]) Workload() Client[T] {
	c.query.Workload = true
	return c
}

// Live reads from the API server instead of the host's cache. A later change still triggers a pass.
func (c Client[T]) Live() Client[T] {
	c.query.Live = true
	return c
}

// OnlyShared gets and lists only the objects that the subject's namespace may use. These are its
// own objects, objects that another namespace shares with it, and cluster-scoped objects that are
// not restricted to other namespaces.
func (c Client[T]) OnlyShared() Client[T] {
	c.query.OnlyShared = true
	return c
}

// Fields reads only these field paths, plus the fields that identify the object. Only a change in
// these fields triggers another pass. Examples of paths are "spec.serverRef.name" and
// metadata.labels.example\.com/rack.
func (c Client[T]) Fields(paths ...string) Client[T] {
	c.query.Fields = slices.Concat(c.query.Fields, paths)
	return c
}

// WhereLabel lists objects whose label meets a requirement.
func (c Client[T]) WhereLabel(key string, operator Operator, values ...string) Client[T] {
	filter, err := labelFilter(key, operator, values)
	c.query.LabelFilters = append(slices.Clip(c.query.LabelFilters), filter)
	return c.withError(err)
}

// WhereField lists objects whose field meets a requirement. Values are strings, numbers or
// booleans.
func (c Client[T]) WhereField(path string, operator Operator, values ...any) Client[T] {
	var encoded []string
	for _, value := range values {
		data, err := json.Marshal(value)
		c, encoded = c.withError(err), append(encoded, string(data))
	}
	filter, err := newFilter("field", path, operator, encoded)
	c.query.FieldFilters = append(slices.Clip(c.query.FieldFilters), filter)
	return c.withError(err)
}

// Selector lists objects that match a label selector. A selector that Kubernetes would reject fails
// the list with the reason InvalidSelector.
func (c Client[T]) Selector(selector LabelSelector) Client[T] {
	for _, test := range selector.requirements() {
		c = c.WhereLabel(test.Key, test.Operator, test.Values...)
	}
	return c
}

// Limit lists at most this many objects. Changes to objects beyond the limit trigger no pass. Zero
// means no limit.
func (c Client[T]) Limit(limit uint32) Client[T] {
	c.query.Limit = limit
	return c
}

// Subresource sends updates and patches to a subresource, such as "approval".
func (c Client[T]) Subresource(name string) Client[T] {
	c.query.Subresource = name
	return c
}

// IfUnchanged makes writes fail with a conflict if the object has changed in any way since it was
// read. Use it to claim an object that others may claim too. The error is [ErrConflict].
func (c Client[T]) IfUnchanged() Client[T] {
	c.ifUnchanged = true
	return c
}

func (c Client[T]) withError(err error) Client[T] {
	if c.err == nil {
		c.err = err
	}
	return c
}

// Get reads the object of this name, ignoring any filters. If the object does not exist, it returns
// [ErrNotFound]. The host does not retry that error, because the subject gets another pass when the
// object is created.
func (c Client[T]) Get(ctx context.Context, name string) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	query := c.objectQuery(&Metadata{Name: name})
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

// List reads the objects that match the filters, sorted by namespace and then by name.
func (c Client[T]) List(ctx context.Context) ([]T, error) {
	items, _, err := c.Page(ctx, "")
	return items, err
}

// Page reads up to [Client.Limit] objects, from the start if cursor is empty and otherwise after an
// earlier page. next is set when this page is full, so the next page may be empty.
func (c Client[T]) Page(ctx context.Context, cursor string) (items []T, next string, err error) {
	if err := c.withError(ctx.Err()).err; err != nil {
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
	return fromHost(host.Current().EventOn(c.objectQuery(&object.object().Metadata), event))
}

// objectQuery returns a query for one object, without the client's filters and field selection.
func (c Client[T]) objectQuery(object *Metadata) host.Query {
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
