package capwasm

import (
	"encoding/json"
	"slices"
)

// Permissions are the permissions that a plugin requests. "capwasm pack" copies them into
// plugin.yaml.
type Permissions struct {
	// Management has rules for the management cluster.
	Management []Rule `json:"management,omitempty"`
	// Workload has rules for the subject's workload cluster.
	Workload []Rule `json:"workload,omitempty"`
	// BootstrapData allows [Pass.BootstrapData].
	BootstrapData bool `json:"bootstrapData,omitempty"`
	// HTTP lists the origins that the plugin may call, such as "https://*.example.com". If an
	// origin differs between installations, leave it to "capwasm pack --allow-http".
	HTTP []string `json:"http,omitempty"`
	// InsecureTLS lists the origins for which the plugin may skip certificate verification.
	InsecureTLS []string `json:"insecureTls,omitempty"`
	// Readers are the users that [Pass.SetReader] may name for a namespaced subject. Each is a user
	// name, or a prefix followed by "*".
	Readers []string `json:"readers,omitempty"`
	// ClusterReaders are the users that [Pass.SetReader] may name for a cluster-scoped subject.
	ClusterReaders []string `json:"clusterReaders,omitempty"`
	// Addresses adds the rules that [Pass.ClaimAddress] needs to Management.
	Addresses bool `json:"-"`
	// Nodes adds the rule that [Pass.SetNodeProviderID] needs to Workload.
	Nodes bool `json:"-"`
}

// MarshalJSON implements [json.Marshaler]. It writes Addresses and Nodes as their rules.
func (p Permissions) MarshalJSON() ([]byte, error) {
	if p.Addresses {
		const group = "ipam.cluster.x-k8s.io"
		p.Management = append(slices.Clip(p.Management),
			Kind{Group: group, Name: "IPAddressClaim"}.Rule(VerbGet, VerbCreate, VerbPatch),
			Kind{Group: group, Name: "IPAddress"}.Rule(VerbGet))
	}
	if p.Nodes {
		p.Workload = append(slices.Clip(p.Workload), Kind{Name: "Node"}.Rule(VerbGet, VerbList, VerbPatch))
	}
	type withoutMethods Permissions
	return json.Marshal(withoutMethods(p))
}

// Rule allows verbs on resources. [Kind.Rule] makes the usual one.
type Rule struct {
	// APIGroups lists API groups, or "*" for all of them.
	APIGroups []string `json:"apiGroups"`
	// Resources lists resources, such as "servers" and "servers/status", or "*" for all of them.
	Resources []string `json:"resources"`
	// Verbs lists the allowed actions.
	Verbs []Verb `json:"verbs"`
	// Namespaces restricts the rule to a list of namespaces. Without a list, the rule covers all
	// namespaces, except that it covers Secrets only in the subject's namespace. Use "*" to cover
	// Secrets in every namespace.
	Namespaces []string `json:"namespaces,omitzero"`
	// ResourceNames restricts the rule to objects with these names.
	ResourceNames []string `json:"resourceNames,omitzero"`
}

// Verb is an action on a Kubernetes resource. [VerbGet] and [VerbList] include watching.
type Verb string

const (
	VerbGet     Verb = "get"     // read one object, or record an event on it
	VerbList    Verb = "list"    // list objects
	VerbCreate  Verb = "create"  // create an object
	VerbPatch   Verb = "patch"   // update or patch an object
	VerbDelete  Verb = "delete"  // delete an object
	VerbApprove Verb = "approve" // decide on requests to the named signers of certificates.k8s.io
)
