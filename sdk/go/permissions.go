package capwasm

// Permissions are what a plugin asks to be granted. "capwasm pack" copies them into plugin.yaml.
type Permissions struct {
	// Management has rules for the management cluster.
	Management []Rule `json:"management,omitempty"`
	// Workload has rules for the subject's workload cluster.
	Workload []Rule `json:"workload,omitempty"`
	// BootstrapData allows [Pass.BootstrapData].
	BootstrapData bool `json:"bootstrapData,omitempty"`
	// HTTP has origins, such as "https://*.example.com". Where only a site knows them, leave
	// them to "capwasm pack --allow-http".
	HTTP []string `json:"http,omitempty"`
	// InsecureTLS has origins whose certificates may go unverified.
	InsecureTLS []string `json:"insecureTls,omitempty"`
	// Readers are the users whom [Pass.SetReader] may name for a namespaced subject. Each is a
	// name, or the start of one and "*".
	Readers []string `json:"readers,omitempty"`
	// ClusterReaders are the same for a cluster-scoped subject.
	ClusterReaders []string `json:"clusterReaders,omitempty"`
}

// Rule allows verbs on resources. [Kind.Rule] makes the usual one.
type Rule struct {
	// APIGroups may hold "*".
	APIGroups []string `json:"apiGroups"`
	// Resources are such as "servers" and "servers/status", or "*".
	Resources []string `json:"resources"`
	// Verbs are what may be done.
	Verbs []Verb `json:"verbs"`
	// Namespaces narrow the rule. Without them it covers all, except that it covers Secrets in
	// the subject's only; "*" lifts that.
	Namespaces []string `json:"namespaces,omitzero"`
	// ResourceNames narrow the rule to objects of these names.
	ResourceNames []string `json:"resourceNames,omitzero"`
}

// Verb is something that can be done with a resource. Watching comes with reading.
type Verb string

const (
	VerbGet     Verb = "get"     // read one object, or record an event on it
	VerbList    Verb = "list"    // read many
	VerbCreate  Verb = "create"  // make one
	VerbPatch   Verb = "patch"   // update or patch one
	VerbDelete  Verb = "delete"  // delete one
	VerbApprove Verb = "approve" // decide on requests to the named signers of certificates.k8s.io
)
