package capwasmtest

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// timestamp is the creation and deletion time of every object.
const timestamp = "2025-01-01T00:00:00Z"

// Cluster is an in-memory API server. Its methods name an object by its kind, such as "Secret", and
// its key, which is "namespace/name" or the name alone. They fail the test if an argument is wrong.
type Cluster struct {
	t       testing.TB
	entries []*entry
	version int
}

type entry struct {
	kind, key string
	tree      patch.Object
}

func (e *entry) text(path string) string {
	text, _ := patch.At(e.tree, patch.Keys(path)...).(string)
	return text
}

func (e *entry) finalizers() []any {
	finalizers, _ := patch.At(e.tree, "metadata", "finalizers").([]any)
	return finalizers
}

func (e *entry) owners() []any {
	owners, _ := patch.At(e.tree, "metadata", "ownerReferences").([]any)
	return owners
}

// label returns the value of a label, or nil.
func (e *entry) label(key string) any { return patch.At(e.tree, "metadata", "labels", key) }

// condition returns the condition of this type, or nil.
func (e *entry) condition(conditionType string) any {
	conditions, _ := patch.At(e.tree, "status", "conditions").([]any)
	for _, condition := range conditions {
		if patch.At(condition, "type") == conditionType {
			return condition
		}
	}
	return nil
}

func (e *entry) hasFinalizer(name string) bool { return slices.Contains(e.finalizers(), any(name)) }

func (e *entry) isDeleting() bool { return e.text("metadata.deletionTimestamp") != "" }

// Add stores an object, whose further fields are given in JSON.
func (c *Cluster) Add(kind capwasm.Kind, key, fields string) {
	c.t.Helper()
	if c.find(kind.Name, key) != nil {
		c.t.Fatalf("%s %s exists already", kind.Name, key)
	}
	c.add(kind, key, c.parse(fields))
}

// AddSecret stores a Secret with these values.
func (c *Cluster) AddSecret(key string, values map[string]string) {
	c.t.Helper()
	data := map[string][]byte{}
	for name, value := range values {
		data[name] = []byte(value)
	}
	c.Add(capwasm.SecretKind, key, string(encode(c.t, patch.Object{"data": data})))
}

// AddCluster stores an infrastructure cluster with a spec in JSON, and a Cluster of the same
// name that owns it.
func (c *Cluster) AddCluster(kind, key, spec string) {
	c.t.Helper()
	c.addOwned("Cluster", kind, key, spec)
}

// AddMachine stores an infrastructure machine with a spec in JSON, a Machine of the same name that
// owns it, and its bootstrap data. Both objects belong to the Cluster "test", which is created if
// necessary.
func (c *Cluster) AddMachine(kind, key, spec, bootstrapData string) {
	c.t.Helper()
	c.addOwned("Machine", kind, key, spec)
	namespace, name := splitKey(key)
	if cluster := joinKey(namespace, "test"); c.find("Cluster", cluster) == nil {
		c.Add(capwasm.KindOf(capiVersion, "Cluster"), cluster, `{}`)
	}
	c.AddSecret(key+"-bootstrap", map[string]string{"value": bootstrapData, "format": "cloud-config"})
	member := nest("metadata", nest("labels", nest(capwasm.ClusterNameLabel, "test")))
	c.apply(c.must(kind, key), member)
	member["spec"] = nest("bootstrap", nest("dataSecretName", name+"-bootstrap"))
	c.apply(c.must("Machine", key), member)
}

const capiVersion = "cluster.x-k8s.io/v1beta2"

func (c *Cluster) addOwned(ownerKind, kind, key, spec string) {
	c.t.Helper()
	c.Add(capwasm.KindOf(capiVersion, ownerKind), key, `{}`)
	owner := c.must(ownerKind, key)
	reference := capwasm.OwnerReference{APIVersion: capiVersion, Kind: ownerKind, Name: owner.text("metadata.name"), UID: owner.text("metadata.uid")}
	fields := patch.Object{"metadata": nest("ownerReferences", []any{reference}), "spec": c.parse(spec)}
	c.Add(capwasm.KindOf("infrastructure.cluster.x-k8s.io/v1alpha1", kind), key, string(encode(c.t, fields)))
}

// Has reports whether an object exists.
func (c *Cluster) Has(kind, key string) bool { return c.find(kind, key) != nil }

// Field returns the JSON at a path of an object, with sorted keys. It returns "null" if the field
// is absent.
func (c *Cluster) Field(kind, key, path string) string {
	c.t.Helper()
	return string(encode(c.t, patch.At(c.must(kind, key).tree, patch.Keys(path)...)))
}

// Patch applies a JSON merge patch, as another writer would. It may be called during a pass.
func (c *Cluster) Patch(kind, key, mergePatch string) {
	c.t.Helper()
	c.apply(c.must(kind, key), c.parse(mergePatch))
}

// Delete deletes an object, which stays while it has finalizers.
func (c *Cluster) Delete(kind, key string) {
	c.t.Helper()
	c.delete(c.must(kind, key))
}

func (c *Cluster) parse(text string) (tree patch.Object) {
	c.t.Helper()
	if err := shape.Unmarshal([]byte(text), &tree); err != nil {
		c.t.Fatalf("%s is no JSON object: %v", text, err)
	}
	return tree
}

func (c *Cluster) find(kind, key string) *entry {
	for _, entry := range c.entries {
		if entry.kind == kind && entry.key == key {
			return entry
		}
	}
	return nil
}

func (c *Cluster) must(kind, key string) *entry {
	c.t.Helper()
	found := c.find(kind, key)
	if found == nil {
		c.t.Fatalf("there is no %s %s", kind, key)
	}
	return found
}

func (c *Cluster) add(kind capwasm.Kind, key string, fields patch.Object) *entry {
	namespace, name := splitKey(key)
	metadata := patch.Object{"name": name, "uid": fmt.Sprint("uid-", c.version), "creationTimestamp": timestamp}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	apiVersion := strings.TrimPrefix(kind.Group+"/"+cmp.Or(kind.Version, "v1"), "/")
	added := &entry{kind: kind.Name, key: key, tree: fields}
	c.entries = append(c.entries, added)
	c.apply(added, patch.Object{"apiVersion": apiVersion, "kind": kind.Name, "metadata": metadata})
	return added
}

func (c *Cluster) apply(e *entry, changes patch.Object) {
	patched := patch.Apply(e.tree, changes)
	if reflect.DeepEqual(patched, any(e.tree)) {
		return
	}
	c.version++
	e.tree = patch.Apply(patched, nest("metadata", nest("resourceVersion", fmt.Sprint(c.version)))).(patch.Object)
	if e.isDeleting() && len(e.finalizers()) == 0 {
		c.entries = slices.DeleteFunc(c.entries, func(other *entry) bool { return other == e })
	}
}

func (c *Cluster) delete(e *entry) {
	c.apply(e, nest("metadata", nest("deletionTimestamp", timestamp)))
}

func (c *Cluster) setFinalizer(e *entry, name string, held bool) {
	finalizers := slices.DeleteFunc(slices.Clone(e.finalizers()), func(other any) bool { return other == name })
	if held {
		finalizers = append(finalizers, name)
	}
	c.apply(e, nest("metadata", nest("finalizers", finalizers)))
}

func nest(key string, value any) patch.Object { return patch.Object{key: value} }

func joinKey(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }

func splitKey(key string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(key, "/"); ok {
		return namespace, name
	}
	return "", key
}
