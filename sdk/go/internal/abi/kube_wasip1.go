package abi

import "capwasm.cluster.x-k8s.io/capwasm/internal/host"

func (imports) Get(q host.Query) ([]byte, error) {
	r := begin()
	defer end()
	query := lowerQuery(q)
	defer queryDrop(query)
	kubeGet(query, r)
	return r.optionalJSON()
}

func (imports) List(q host.Query) ([][]byte, string, error) {
	r := begin()
	defer end()
	query := lowerQuery(q)
	defer queryDrop(query)
	kubeList(query, r)
	if err := r.err(); err != nil {
		return nil, "", err
	}
	items := make([][]byte, r[2])
	for i, item := range lift[[2]uint32](r[1], r[2]) {
		items[i] = lift[byte](item[0], item[1])
	}
	return items, string(r.optionalBytes(3)), nil
}

func (imports) Create(q host.Query, object []byte) ([]byte, error) {
	return write(kubeCreate, q, object)
}

func (imports) Patch(q host.Query, patch []byte) ([]byte, error) {
	return write(kubePatch, q, patch)
}

func (imports) Update(q host.Query, stored []byte, edit host.Edit) ([]byte, error) {
	return write(func(query uint32, stored string, r *reply) {
		kubeUpdate(query, stored, valid(raw(edit.Before)), valid(raw(edit.After)), r)
	}, q, stored)
}

func write(function func(uint32, string, *reply), q host.Query, body []byte) ([]byte, error) {
	r := begin()
	defer end()
	query := lowerQuery(q)
	defer queryDrop(query)
	function(query, valid(raw(body)), r)
	return r.json()
}

func (imports) Delete(q host.Query) (bool, error) {
	r := begin()
	defer end()
	query := lowerQuery(q)
	defer queryDrop(query)
	kubeDelete(query, r)
	return r.flag()
}

// lowerQuery returns a resource for the caller to drop.
func lowerQuery(q host.Query) uint32 {
	query := queryNew(valid(q.Group), valid(q.Kind))
	set := func(setter func(uint32, string), value string) {
		if value != "" {
			setter(query, valid(value))
		}
	}
	set(querySetVersion, q.Version)
	set(querySetNamespace, q.Namespace)
	set(querySetName, q.Name)
	set(querySetCursor, q.Cursor)
	set(querySetSubresource, q.Subresource)
	set(queryRequireUID, q.UID)
	set(queryRequireResourceVersion, q.ResourceVersion)
	if q.AllNamespaces {
		querySetAllNamespaces(query)
	}
	if q.Workload {
		querySetWorkload(query)
	}
	if q.Live {
		querySetLive(query)
	}
	if q.OnlyShared {
		queryOnlyShared(query)
	}
	if q.Limit > 0 {
		querySetLimit(query, q.Limit)
	}
	for _, filter := range q.LabelFilters {
		values, count := lowerTexts(filter.Values)
		queryWhereLabel(query, valid(filter.Key), filter.Operator, values, count)
	}
	for _, filter := range q.FieldFilters {
		values, count := lowerTexts(filter.Values)
		queryWhereField(query, valid(filter.Key), filter.Operator, values, count)
	}
	if len(q.Fields) > 0 {
		paths, count := lowerTexts(q.Fields)
		querySelectFields(query, paths, count)
	}
	return query
}

//go:wasmimport capwasm:plugin/kube@1.0.0 [constructor]query
func queryNew(group, kind string) uint32

//go:wasmimport capwasm:plugin/kube@1.0.0 [resource-drop]query
func queryDrop(query uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-version
func querySetVersion(query uint32, version string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-namespace
func querySetNamespace(query uint32, namespace string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-name
func querySetName(query uint32, name string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-cursor
func querySetCursor(query uint32, cursor string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-subresource
func querySetSubresource(query uint32, subresource string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.require-uid
func queryRequireUID(query uint32, uid string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.require-resource-version
func queryRequireResourceVersion(query uint32, version string)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-all-namespaces
func querySetAllNamespaces(query uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-workload
func querySetWorkload(query uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-live
func querySetLive(query uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.only-shared
func queryOnlyShared(query uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.set-limit
func querySetLimit(query, limit uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.where-label
func queryWhereLabel(query uint32, key string, operator host.Operator, values, count uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.where-field
func queryWhereField(query uint32, path string, operator host.Operator, values, count uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 [method]query.select-fields
func querySelectFields(query, paths, count uint32)

//go:wasmimport capwasm:plugin/kube@1.0.0 get
func kubeGet(query uint32, r *reply)

//go:wasmimport capwasm:plugin/kube@1.0.0 list
func kubeList(query uint32, r *reply)

//go:wasmimport capwasm:plugin/kube@1.0.0 create
func kubeCreate(query uint32, object string, r *reply)

//go:wasmimport capwasm:plugin/kube@1.0.0 patch
func kubePatch(query uint32, patch string, r *reply)

//go:wasmimport capwasm:plugin/kube@1.0.0 delete
func kubeDelete(query uint32, r *reply)

//go:wasmimport capwasm:plugin/kube@1.0.0 update
func kubeUpdate(query uint32, stored, before, after string, r *reply)
