package capwasm

import (
	"errors"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Mark is what a plugin puts on the things that it makes for its subject, in the creating call
// itself wherever the backend has room. It lasts through a move and a restore.
type Mark struct {
	// Text is NAMESPACE/NAME/RANDOM, for a tag, a label or a description.
	Text string
	// Name is the same as a name that any backend accepts: at most 63 lower-case letters,
	// digits and "-", of which the first is a letter.
	Name string
}

// Mark returns the subject's mark, which is stored by then.
func (*Pass) Mark() (Mark, error) {
	mark, err := host.Current().Mark()
	return Mark(mark), fromHost(err)
}

// CheckOwner succeeds if something that was found in the backend is the subject's to adopt,
// change or destroy. That is so if mark, which is what it carries, is the subject's in either
// form, or if mark is empty and the subject already has its providerID.
//
// Otherwise the error is [ErrNotOwner], and says whose it is. what names it there, as in
// "the VM web-1".
func (*Pass) CheckOwner(what, mark, providerID string) error {
	return fromHost(host.Current().CheckOwner(what, mark, providerID))
}

// Owns is like [Pass.CheckOwner], for a deletion, which leaves another's resource alone and
// goes on. The host then says so in an event.
func (p *Pass) Owns(what, mark, providerID string) (bool, error) {
	err := p.CheckOwner(what, mark, providerID)
	if errors.Is(err, ErrNotOwner) {
		return false, nil
	}
	return err == nil, err
}

// SetBackend records which installation of the backend holds the subject's resources, by
// something that the backend says of itself. Call it before making the first resource, and on
// finding one that is the subject's.
func (*Pass) SetBackend(id string) error { return fromHost(host.Current().SetBackend(id)) }

// CheckBackend fails with [CodeWrongBackend] if the subject records another installation than
// id, and otherwise reports whether it records any. Call it before concluding that something
// is gone.
func (*Pass) CheckBackend(id string) (recorded bool, err error) {
	recorded, err = host.Current().CheckBackend(id)
	return recorded, fromHost(err)
}

// ReportBackendUnavailable says that the pass is about to fail because the backend cannot be
// asked. A provisioned machine then keeps its last known state, and the failure shows on its
// infrastructure cluster. The host sees for itself when requests get no answer or are all refused.
func (*Pass) ReportBackendUnavailable() { host.Current().ReportBackendUnavailable() }
