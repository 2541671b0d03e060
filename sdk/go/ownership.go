package capwasm

import (
	"errors"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Mark is the ownership mark of a subject. A plugin puts it on every backend resource that it
// creates, in the creating request itself if the backend allows that. The mark stays the same after
// "clusterctl move" and after a restore.
type Mark struct {
	// Text is the mark in the form NAMESPACE/NAME/RANDOM, for a tag, a label or a description.
	Text string
	// Name is the mark as a name that any backend accepts. It has at most 63 lower-case letters,
	// digits and hyphens, and starts with a letter.
	Name string
}

// Mark returns the subject's ownership mark. The host has stored the mark by the time this returns.
func (*Pass) Mark() (Mark, error) {
	mark, err := host.Current().Mark()
	return Mark(mark), fromHost(err)
}

// CheckOwner checks that the subject owns a backend resource, and so may adopt, change or destroy
// it.
//
// mark is the mark found on the resource. The check succeeds if that is the subject's mark in
// either form, or if the resource has no mark and the subject already has its provider ID. what
// names the resource in the error message, as in "the VM web-1".
//
// Otherwise the error is [ErrNotOwner], and its message names the owner.
func (*Pass) CheckOwner(what, mark, providerID string) error {
	return fromHost(host.Current().CheckOwner(what, mark, providerID))
}

// Owns reports whether the subject owns a backend resource. Use it during deletion, which must skip
// a resource that another object owns. The host records an event for each resource that a deletion
// skips. The rules and arguments are those of [Pass.CheckOwner].
func (p *Pass) Owns(what, mark, providerID string) (bool, error) {
	err := p.CheckOwner(what, mark, providerID)
	if errors.Is(err, ErrNotOwner) {
		return false, nil
	}
	return err == nil, err
}

// SetBackend records which installation of the backend holds the subject's resources. Pass an ID
// that the backend reports about itself, not its URL. Call this before creating the first resource,
// and whenever you find a resource that the subject owns.
func (*Pass) SetBackend(id string) error { return fromHost(host.Current().SetBackend(id)) }

// CheckBackend checks that the subject's resources are in this installation of the backend. It
// returns true if the subject records this installation and false if it records none, and fails
// with the reason WrongBackend if it records another. Call it before concluding that a resource is
// gone.
func (*Pass) CheckBackend(id string) (recorded bool, err error) {
	recorded, err = host.Current().CheckBackend(id)
	return recorded, fromHost(err)
}

// ReportBackendUnavailable tells the host that the pass is about to fail because the backend is
// unavailable. A provisioned machine then keeps its last known state, and the failure shows on its
// infrastructure cluster. The host detects this by itself when requests get no response or are all
// refused.
func (*Pass) ReportBackendUnavailable() { host.Current().ReportBackendUnavailable() }
