package abi

import (
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

func (imports) Phase() host.Phase { return currentPhase() }

func (imports) Subject() []byte { return fetch(subject) }

func (imports) Settings() []byte { return fetch(settings) }

func (imports) Lane() int { return int(lane()) }

func (imports) Cluster(fields []string) ([]byte, error) { return owner(cluster, fields) }

func (imports) Machine(fields []string) ([]byte, error) { return owner(machine, fields) }

func owner(function func(fields, count uint32, r *reply), fields []string) ([]byte, error) {
	r := begin()
	defer end()
	address, count := lowerTexts(fields)
	function(address, count, r)
	return r.optionalJSON()
}

func (imports) BootstrapData() (*host.Bootstrap, error) {
	r := begin()
	defer end()
	bootstrapData(r)
	if err := r.err(); err != nil || !r.isSet(1) {
		return nil, err
	}
	return &host.Bootstrap{Data: r.bytes(2), Format: string(r.optionalBytes(4))}, nil
}

func (imports) Mark() (host.Mark, error) {
	r := begin()
	defer end()
	subjectMark(r)
	if err := r.err(); err != nil {
		return host.Mark{}, err
	}
	return host.Mark{Text: r.text(1), Name: r.text(3)}, nil
}

func (imports) CheckOwner(what, mark, providerID string) error {
	return call(func(r *reply) {
		checkOwner(valid(what), mark != "", valid(mark), providerID != "", valid(providerID), r)
	})
}

func (imports) SetBackend(id string) error {
	return call(func(r *reply) { setBackend(valid(id), r) })
}

func (imports) CheckBackend(id string) (bool, error) {
	r := begin()
	defer end()
	checkBackend(valid(id), r)
	return r.flag()
}

func (imports) ReportBackendUnavailable() { reportBackendUnavailable() }

func (imports) SetReader(reader *host.Reader) error {
	return call(func(r *reply) {
		if reader == nil {
			setReader(false, "", false, 0, 0, r)
			return
		}
		secrets, count := lowerTexts(reader.Secrets)
		setReader(true, valid(reader.User), reader.Subject, secrets, count, r)
	})
}

func (imports) StageEdit(edit host.Edit) error {
	return call(func(r *reply) { stageEdit(valid(raw(edit.Before)), valid(raw(edit.After)), r) })
}

func (imports) State() ([]byte, error) {
	r := begin()
	defer end()
	state(r)
	return r.json()
}

func (imports) SetState(state []byte) error {
	return call(func(r *reply) { setState(valid(raw(state)), r) })
}

func (imports) ClaimAddress(request []byte) ([]byte, error) {
	r := begin()
	defer end()
	claimAddress(valid(raw(request)), r)
	return r.optionalJSON()
}

func (imports) SetNodeProviderID(node []byte, id string) error {
	return call(func(r *reply) { setNodeProviderID(valid(raw(node)), valid(id), r) })
}

func (imports) Save() error { return call(save) }

func (imports) SetCondition(c host.Condition) error {
	return call(func(r *reply) {
		setCondition(valid(c.Type), valid(c.Status), valid(c.Reason), valid(c.Message),
			c.Severity != "", valid(c.Severity), r)
	})
}

func (imports) RemoveCondition(conditionType string) { removeCondition(valid(conditionType)) }

func (imports) SetProvisioned() error { return call(setProvisioned) }

func (imports) SetProviderID(id string) error {
	return call(func(r *reply) { setProviderID(valid(id), r) })
}

func (imports) SetAddresses(addresses []host.Pair) error {
	return call(func(r *reply) {
		address, count := lowerPairs(addresses)
		setAddresses(address, count, r)
	})
}

func (imports) SetFailureDomain(name string) error {
	return call(func(r *reply) { setFailureDomain(valid(name), r) })
}

func (imports) SetControlPlaneEndpoint(name string, port uint16) error {
	return call(func(r *reply) { setControlPlaneEndpoint(valid(name), uint32(port), r) })
}

func (imports) SetFailureDomains(domains []host.FailureDomain) error {
	return call(func(r *reply) {
		var list words
		for _, domain := range domains {
			attributes, count := lowerPairs(domain.Attributes)
			list = append(list.text(domain.Name), lowerBool(domain.ControlPlane), attributes, count)
		}
		setFailureDomains(list.address(), uint32(len(domains)), r)
	})
}

func (imports) SetTerminalFailure(reason, message string) error {
	return call(func(r *reply) { setTerminalFailure(valid(reason), valid(message), r) })
}

func (imports) BlockMove(blocked bool) { blockMove(blocked) }

func (imports) RequeueAfter(delay time.Duration) { requeueAfter(millis(delay)) }

//go:wasmimport capwasm:plugin/pass@1.0.0 current-phase
func currentPhase() host.Phase

//go:wasmimport capwasm:plugin/pass@1.0.0 subject
func subject(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 settings
func settings(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 lane
func lane() uint32

//go:wasmimport capwasm:plugin/pass@1.0.0 cluster
func cluster(fields, count uint32, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 machine
func machine(fields, count uint32, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 bootstrap-data
func bootstrapData(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 mark
func subjectMark(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 check-owner
func checkOwner(what string, hasMark bool, mark string, hasProviderID bool, providerID string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-backend
func setBackend(id string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 check-backend
func checkBackend(id string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 report-backend-unavailable
func reportBackendUnavailable()

//go:wasmimport capwasm:plugin/pass@1.0.0 set-reader
func setReader(hasReader bool, user string, subject bool, secrets, count uint32, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 stage-edit
func stageEdit(before, after string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 state
func state(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-state
func setState(state string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 claim-address
func claimAddress(request string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-node-provider-id
func setNodeProviderID(node, id string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 save
func save(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-condition
func setCondition(conditionType, status, reason, message string, hasSeverity bool, severity string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 remove-condition
func removeCondition(conditionType string)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-provisioned
func setProvisioned(r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-provider-id
func setProviderID(id string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-addresses
func setAddresses(addresses, count uint32, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-failure-domain
func setFailureDomain(name string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-control-plane-endpoint
func setControlPlaneEndpoint(name string, port uint32, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-failure-domains
func setFailureDomains(domains, count uint32, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 set-terminal-failure
func setTerminalFailure(reason, message string, r *reply)

//go:wasmimport capwasm:plugin/pass@1.0.0 block-move
func blockMove(blocked bool)

//go:wasmimport capwasm:plugin/pass@1.0.0 requeue-after
func requeueAfter(millis uint64)
