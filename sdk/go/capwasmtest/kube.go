package capwasmtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

func (p *pass) clusterOf(q host.Query) *Cluster {
	if q.Workload {
		return p.Workload
	}
	return p.Management
}

// namespaceOf returns the namespace of a query, which is empty for all namespaces and for a
// cluster-scoped kind. A kind counts as cluster-scoped if it is declared so, or if one of its
// objects has no namespace.
func (p *pass) namespaceOf(q host.Query) string {
	hasNoNamespace := func(e *entry) bool { return e.kind == q.Kind && !strings.Contains(e.key, "/") }
	switch {
	case q.ClusterScoped || slices.ContainsFunc(p.clusterOf(q).entries, hasNoNamespace):
		return ""
	case q.AllNamespaces || q.Workload:
		return q.Namespace
	}
	return cmp.Or(q.Namespace, p.namespace())
}

// onObject checks the permissions and preconditions of a call on one object, and then runs effect.
// effect gets nil if the object does not exist.
func (p *pass) onObject(verb capwasm.Verb, q host.Query, effect func(key string, found *entry) error) error {
	defer p.lock()()
	key := joinKey(p.namespaceOf(q), q.Name)
	call := fmt.Sprintf("%s %s %s", verb, strings.TrimSuffix(q.Kind+"/"+q.Subresource, "/"), key)
	if q.Name == "" {
		return refusal(capwasm.CodeInvalid, "to %s a %s takes a name", verb, q.Kind)
	}
	if !p.allows(verb, q, key) {
		return notGranted(call)
	}
	if err := p.checkShared(verb, q, key); err != nil {
		return err
	}
	return p.attempt(call, func() error {
		found := p.clusterOf(q).find(q.Kind, key)
		if found != nil && (q.UID != "" && q.UID != found.text("metadata.uid") ||
			q.ResourceVersion != "" && q.ResourceVersion != found.text("metadata.resourceVersion")) {
			return apiError(http.StatusConflict, "Conflict", call)
		}
		return effect(key, found)
	})
}

func apiError(status int, reason, call string) error {
	return &host.Error{Code: string(capwasm.CodeAPI), Message: call + ": " + reason, Status: status, Reason: reason}
}

func (p *pass) Get(q host.Query) (object []byte, err error) {
	err = p.onObject(capwasm.VerbGet, q, func(_ string, found *entry) error {
		if found != nil && !p.hides(capwasm.VerbGet, q, found) {
			object = p.toJSON(found, q.Fields)
		}
		return nil
	})
	return object, err
}

func (p *pass) List(q host.Query) (items [][]byte, cursor string, err error) {
	defer p.lock()()
	call := "list " + q.Kind
	if !p.allows(capwasm.VerbList, q, "") {
		return nil, "", notGranted(call)
	}
	if err := p.attempt(call, func() error { return nil }); err != nil {
		return nil, "", err
	}
	// This sorts by namespace first, which the slash of a key would not.
	order := func(e *entry) string { return strings.Replace(e.key, "/", " ", 1) }
	entries := slices.SortedFunc(slices.Values(p.clusterOf(q).entries), func(a, b *entry) int { return cmp.Compare(order(a), order(b)) })
	namespace := p.namespaceOf(q)
	for _, e := range entries {
		inScope := e.kind == q.Kind && (namespace == "" || namespace == e.text("metadata.namespace"))
		if inScope && order(e) > q.Cursor && p.allows(capwasm.VerbList, q, e.key) && !p.hides(capwasm.VerbList, q, e) && p.matchesFilters(e, q) {
			if items = append(items, p.toJSON(e, q.Fields)); len(items) == int(q.Limit) {
				return items, order(e), nil
			}
		}
	}
	return items, "", nil
}

func (p *pass) Create(q host.Query, data []byte) (object []byte, err error) {
	err = p.onObject(capwasm.VerbCreate, q, func(key string, found *entry) error {
		if found != nil {
			return apiError(http.StatusConflict, "AlreadyExists", "create "+key)
		}
		cluster := p.clusterOf(q)
		kind := capwasm.Kind{Group: q.Group, Version: q.Version, Name: q.Kind}
		object = p.toJSON(cluster.add(kind, key, cluster.parse(string(data))), nil)
		return nil
	})
	return object, err
}

func (p *pass) Patch(q host.Query, data []byte) (object []byte, err error) {
	err = p.onObject(capwasm.VerbPatch, q, func(key string, found *entry) error {
		if found == nil {
			return apiError(http.StatusNotFound, "NotFound", "patch "+key)
		}
		changes := p.clusterOf(q).parse(string(data))
		if q.Subresource == "" {
			delete(changes, "status")
		}
		p.clusterOf(q).apply(found, changes)
		var fields []string
		if q.Subresource = ""; !p.allows(capwasm.VerbGet, q, key) {
			fields = identity
		}
		object = p.toJSON(found, fields)
		return nil
	})
	return object, err
}

func (p *pass) Delete(q host.Query) (gone bool, err error) {
	err = p.onObject(capwasm.VerbDelete, q, func(_ string, found *entry) error {
		if found != nil {
			p.clusterOf(q).delete(found)
		}
		gone = found == nil || len(found.finalizers()) == 0
		return nil
	})
	return gone, err
}

func (p *pass) EventOn(q host.Query, event host.Event) error {
	return p.onObject(capwasm.VerbGet, q, func(_ string, found *entry) error {
		if found != nil {
			p.record(event)
		}
		return nil
	})
}

func (p *pass) matchesFilters(e *entry, q host.Query) bool {
	for _, filter := range q.LabelFilters {
		var values []string
		if value, ok := e.label(filter.Key).(string); ok {
			values = append(values, value)
		}
		if !matchesFilter(filter, values) {
			return false
		}
	}
	for _, filter := range q.FieldFilters {
		if !matchesFilter(filter, p.valuesAt(e.tree, patch.Keys(filter.Key))) {
			return false
		}
	}
	return true
}

func matchesFilter(filter host.Filter, found []string) bool {
	isIn := slices.ContainsFunc(found, func(value string) bool { return slices.Contains(filter.Values, value) })
	return map[host.Operator]bool{host.In: isIn, host.NotIn: !isIn, host.Exists: found != nil, host.DoesNotExist: found == nil}[filter.Operator]
}

// valuesAt follows a path into every item of the arrays that it meets.
func (p *pass) valuesAt(tree any, keys []string) (values []string) {
	items, isArray := tree.([]any)
	switch {
	case tree == nil:
	case isArray:
		for _, item := range items {
			values = append(values, p.valuesAt(item, keys)...)
		}
	case len(keys) == 0:
		values = []string{string(encode(p.t, tree))}
	default:
		values = p.valuesAt(patch.At(tree, keys[0]), keys[1:])
	}
	return values
}

var identity = []string{"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion"}

func (p *pass) toJSON(e *entry, fields []string) []byte {
	if e == nil {
		return nil
	}
	if len(fields) == 0 {
		return encode(p.t, e.tree)
	}
	var paths [][]string
	for _, field := range slices.Concat(identity, fields) {
		paths = append(paths, patch.Keys(field))
	}
	return encode(p.t, project(e.tree, paths))
}

// toEntry parses the result of a call. It returns nil if that has no object.
func (p *pass) toEntry(object []byte, err error) (*entry, error) {
	if object == nil || err != nil {
		return nil, err
	}
	return &entry{tree: p.Management.parse(string(object))}, nil
}

func project(tree any, paths [][]string) any {
	if slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }) {
		return tree
	}
	switch tree := tree.(type) {
	case []any:
		items := []any{}
		for _, item := range tree {
			items = append(items, project(item, paths))
		}
		return items
	case patch.Object:
		below, kept := map[string][][]string{}, patch.Object{}
		for _, path := range paths {
			below[path[0]] = append(below[path[0]], path[1:])
		}
		for key, paths := range below {
			if member := project(tree[key], paths); member != nil {
				kept[key] = member
			}
		}
		return kept
	}
	return nil
}
