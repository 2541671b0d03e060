package capwasm

import "strings"

// Kind identifies a kind of Kubernetes object.
type Kind struct {
	// Group is empty for the core group.
	Group string
	// Version may be empty for the cluster's preferred one, except in a CRD or a controller.
	Version string
	// Name is the kind's name, such as "Machine".
	Name string
	// Resource is the plural in lower case. If empty, it is guessed.
	Resource string
	// ClusterScoped says that the objects have no namespace.
	ClusterScoped bool
}

// KindOf returns the kind with the apiVersion and kind of an object or a reference.
func KindOf(apiVersion, name string) Kind {
	if group, version, ok := strings.Cut(apiVersion, "/"); ok {
		return Kind{Group: group, Version: version, Name: name}
	}
	return Kind{Version: apiVersion, Name: name}
}

// String returns the name with its group, such as "Machine.cluster.x-k8s.io".
func (k Kind) String() string { return strings.TrimSuffix(k.Name+"."+k.Group, ".") }

// Finalizer returns the conventional name of the kind's finalizer: the kind in lower case, with its
// group.
func (k Kind) Finalizer() string { return strings.ToLower(k.String()) }

// Rule returns a rule that allows verbs on the kind, without its subresources.
func (k Kind) Rule(verbs ...Verb) Rule {
	return Rule{APIGroups: []string{k.Group}, Resources: []string{k.resource()}, Verbs: verbs}
}

func (k Kind) resource() string {
	if k.Resource != "" {
		return k.Resource
	}
	name := strings.ToLower(k.Name)
	if stem, ok := strings.CutSuffix(name, "y"); ok && strings.TrimRight(stem, "aeiou") == stem {
		return stem + "ies"
	}
	for _, ending := range []string{"s", "x", "ch", "sh"} {
		if strings.HasSuffix(name, ending) {
			return name + "es"
		}
	}
	return name + "s"
}
