package capwasmtest

import (
	"encoding/base64"
	"slices"
	"sync"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// pass implements host.Host for one pass. It writes the contract's results to the v1beta2 fields.
type pass struct {
	*Host
	controller controller
	subject    *entry
	phase      host.Phase
	staged     []patch.Object
	operation  operationState
	locks      map[string]bool
	result     Result
	mutex      sync.Mutex
}

// lock serves one goroutine at a time, as the real host does. It returns the function that unlocks.
func (p *pass) lock() func() {
	p.mutex.Lock()
	return p.mutex.Unlock
}

func (p *pass) Phase() host.Phase { return p.phase }
func (p *pass) Settings() []byte  { return p.settings }
func (p *pass) Lane() int         { return p.Host.Lane }
func (p *pass) namespace() string { return p.subject.text("metadata.namespace") }

func (p *pass) metadata() *capwasm.Metadata {
	var metadata capwasm.Metadata
	if err := shape.Convert(p.subject.tree["metadata"], &metadata); err != nil {
		p.t.Fatalf("the metadata of %s: %v", p.subject.key, err)
	}
	return &metadata
}

func (p *pass) findInNamespace(kind, name string) *entry {
	return p.Management.find(kind, joinKey(p.namespace(), name))
}

func (p *pass) cluster() *entry { return p.findInNamespace("Cluster", p.metadata().ClusterName()) }

func (p *pass) machine() *entry {
	owner, _ := p.metadata().Owner(capwasm.KindOf(capiVersion, "Machine"))
	return p.findInNamespace("Machine", owner.Name)
}

func (p *pass) isPaused() bool {
	_, annotated := p.metadata().Annotations["cluster.x-k8s.io/paused"]
	return annotated || p.cluster() != nil && patch.At(p.cluster().tree, "spec", "paused") == true
}

func (p *pass) Subject() []byte {
	defer p.lock()()
	return p.toJSON(p.subject, nil)
}

func (p *pass) Cluster(fields []string) ([]byte, error) {
	defer p.lock()()
	return p.toJSON(p.cluster(), fields), nil
}

func (p *pass) Machine(fields []string) ([]byte, error) {
	defer p.lock()()
	return p.toJSON(p.machine(), fields), nil
}

func (p *pass) BootstrapData() (*host.Bootstrap, error) {
	defer p.lock()()
	if !p.granted(func(grant capwasm.Permissions) bool { return grant.BootstrapData }) {
		return nil, notGranted("read bootstrap data")
	}
	if p.machine() == nil {
		return nil, nil
	}
	secret := p.findInNamespace("Secret", p.machine().text("spec.bootstrap.dataSecretName"))
	if secret == nil {
		return nil, nil
	}
	decode := func(key string) []byte {
		value, err := base64.StdEncoding.DecodeString(secret.text("data." + key))
		if err != nil {
			p.t.Errorf("key %s of Secret %s: %v", key, secret.key, err)
		}
		return value
	}
	return &host.Bootstrap{Data: decode("value"), Format: string(decode("format"))}, nil
}

func (p *pass) checkWritable() error {
	if p.controller.ReadOnly {
		return refusal(capwasm.CodeInvalid, "a read-only controller stages nothing")
	}
	return nil
}

func (p *pass) stage(data []byte) error {
	if err := p.checkWritable(); err != nil {
		return err
	}
	p.staged = append(p.staged, p.Management.parse(string(data)))
	return nil
}

func (p *pass) Save() error {
	defer p.lock()()
	return p.save()
}

func (p *pass) save() error {
	return p.attempt("save", func() error {
		p.write()
		return nil
	})
}

func (p *pass) write() {
	for _, changes := range p.staged {
		p.Management.apply(p.subject, changes)
	}
	p.staged = nil
}

func (p *pass) set(path string, value any) error {
	for _, key := range slices.Backward(patch.Keys(path)) {
		value = nest(key, value)
	}
	return p.stage(encode(p.t, value))
}

// stagedSubject returns the subject with the staged changes applied.
func (p *pass) stagedSubject() any {
	var tree any = p.subject.tree
	for _, changes := range p.staged {
		tree = patch.Apply(tree, changes)
	}
	return tree
}

func (p *pass) stagedField(path string) any { return patch.At(p.stagedSubject(), patch.Keys(path)...) }

func (p *pass) stagedAnnotation(key string) (string, bool) {
	text, ok := patch.At(p.stagedSubject(), "metadata", "annotations", key).(string)
	return text, ok
}

func (p *pass) conditionsExcept(conditionType string) []any {
	conditions, _ := p.stagedField("status.conditions").([]any)
	return slices.DeleteFunc(slices.Clone(conditions), func(c any) bool { return patch.At(c, "type") == conditionType })
}

func (p *pass) SetCondition(c host.Condition) error {
	defer p.lock()()
	if !slices.Contains([]string{"True", "False", "Unknown"}, c.Status) {
		return refusal(capwasm.CodeInvalid, "the status of a condition is True, False or Unknown")
	}
	return p.set("status.conditions", append(p.conditionsExcept(c.Type), capwasm.Condition{
		Type: c.Type, Status: capwasm.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message, Severity: c.Severity,
	}))
}

func (p *pass) RemoveCondition(conditionType string) {
	defer p.lock()()
	p.staged = append(p.staged, nest("status", nest("conditions", p.conditionsExcept(conditionType))))
}

func (p *pass) SetProvisioned() error {
	defer p.lock()()
	if p.controller.Role == capwasm.RoleInfraMachine && p.stagedField("spec.providerID") == nil {
		return refusal(capwasm.CodeInvalid, "a machine needs a provider ID before it is provisioned")
	}
	return p.set("status.initialization.provisioned", true)
}

func (p *pass) SetProviderID(id string) error {
	defer p.lock()()
	if id == "" || len(id) > 512 {
		return refusal(capwasm.CodeInvalid, "a provider ID has 1 to 512 characters")
	}
	return p.set("spec.providerID", id)
}

func (p *pass) SetAddresses(pairs []host.Pair) error {
	defer p.lock()()
	var addresses []capwasm.Address
	for _, pair := range pairs {
		addresses = append(addresses, capwasm.Address{Type: capwasm.AddressType(pair.Key), Address: pair.Value})
	}
	return p.set("status.addresses", addresses)
}

func (p *pass) SetFailureDomain(name string) error {
	defer p.lock()()
	return p.set("status.failureDomain", name)
}

func (p *pass) SetControlPlaneEndpoint(name string, port uint16) error {
	defer p.lock()()
	return p.set("spec.controlPlaneEndpoint", capwasm.Endpoint{Host: name, Port: port})
}

func (p *pass) SetFailureDomains(lowered []host.FailureDomain) error {
	defer p.lock()()
	var domains []capwasm.FailureDomain
	for _, domain := range lowered {
		attributes := map[string]string{}
		for _, pair := range domain.Attributes {
			attributes[pair.Key] = pair.Value
		}
		domains = append(domains, capwasm.FailureDomain{Name: domain.Name, ControlPlane: domain.ControlPlane, Attributes: attributes})
	}
	return p.set("status.failureDomains", domains)
}

func (p *pass) SetTerminalFailure(reason, message string) error {
	defer p.lock()()
	return p.set("status", patch.Object{"failureReason": reason, "failureMessage": message})
}

func (p *pass) BlockMove(blocked bool) {
	defer p.lock()()
	var value any
	if blocked {
		value = ""
	}
	p.staged = append(p.staged, annotation("clusterctl.cluster.x-k8s.io/block-move", value))
}
