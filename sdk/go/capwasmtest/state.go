package capwasmtest

import (
	"encoding/json"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

const (
	stateAnnotation = "capwasm.cluster.x-k8s.io/state"
	maxStateBytes   = 16 << 10
)

func (p *pass) State() ([]byte, error) {
	defer p.lock()()
	text, ok := p.stagedAnnotation(stateAnnotation)
	if !ok {
		return []byte("{}"), nil
	}
	if !isObject([]byte(text)) {
		return nil, refusal(capwasm.CodeInvalid, "the annotation %s is damaged", stateAnnotation)
	}
	return []byte(text), nil
}

func (p *pass) SetState(data []byte) error {
	defer p.lock()()
	if !isObject(data) {
		return refusal(capwasm.CodeInvalid, "the state must be a JSON object")
	}
	state := patch.Apply(nil, p.Management.parse(string(data)))
	text := string(encode(p.t, state))
	if len(text) > maxStateBytes {
		return refusal(capwasm.CodeInvalid, "the state is past %d bytes", maxStateBytes)
	}
	var stored any = text
	if text == "{}" {
		stored, state = nil, nil
	}
	if err := p.stage(encode(p.t, annotation(stateAnnotation, stored))); err != nil {
		return err
	}
	// The CRDs of the other kinds lack the field.
	if p.controller.Role != capwasm.RolePlain {
		p.staged = append(p.staged, nest("status", nest("providerState", nil)), nest("status", nest("providerState", state)))
	}
	return nil
}

// storeRecords writes what must be stored before a request that may change something.
func (p *pass) storeRecords() {
	for _, key := range []string{backendAnnotation, stateAnnotation} {
		if staged := patch.At(p.stagedSubject(), "metadata", "annotations", key); staged != patch.At(p.subject.tree, "metadata", "annotations", key) {
			p.Management.apply(p.subject, annotation(key, staged))
		}
	}
}

func isObject(data []byte) bool {
	var members map[string]json.RawMessage
	return json.Unmarshal(data, &members) == nil && members != nil
}
