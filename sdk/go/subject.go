package capwasm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// openSubject is a copy of the subject that the plugin may be editing.
type openSubject struct {
	resource Resource
	// staged is the object as it was last staged, or nil if it has not been since it was read.
	staged patch.Object
}

// Edit runs edit on the subject as it is stored, and stages its changes even if it fails. A
// provider needs this only to write fields that its CRD prescribes. T is as in [Reconciler].
func Edit[T Resource](pass *Pass, edit func(subject T) error) error {
	subject, err := read[T](host.Current().Subject(), nil)
	if err != nil {
		return err
	}
	open := &openSubject{resource: subject}
	pass.subjects = append(pass.subjects, open)
	err = edit(subject)
	pass.subjects = slices.DeleteFunc(pass.subjects, func(other *openSubject) bool { return other == open })
	unstaged := open.stage()
	switch {
	case unstaged == nil:
		return err
	case outcomeOf(err).Ending == host.Failed:
		return fmt.Errorf("%w; then cannot record the changes: %w", err, unstaged)
	default:
		return fmt.Errorf("cannot record the changes: %w", unstaged)
	}
}

// Save writes the subject's changes so far to the API server. Call it before a side effect that the
// next pass must know about, even after a crash. Afterwards the subject holds the stored object.
// Its maps, slices and pointers are then new ones.
func (p *Pass) Save(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.stage(); err != nil {
		return err
	}
	if err := host.Current().Save(); err != nil {
		return fromHost(err)
	}
	for _, subject := range p.subjects {
		if err := readInto(subject.resource, host.Current().Subject(), nil); err != nil {
			return err
		}
		subject.staged = nil
	}
	return nil
}

// State decodes the plugin's own state of the subject into a pointer. The state is an empty object
// at first. An absent key gets the value of the tag "default".
func (*Pass) State(into any) error {
	data, err := host.Current().State()
	if err != nil {
		return fromHost(err)
	}
	if err := shape.Decode(data, into); err != nil {
		return NoRetry("InvalidState", "cannot decode the provider's state: %w", err)
	}
	return nil
}

// SetState replaces the state with a struct or a map of up to 16 KiB, or empties it for nil. The
// state survives a move and a restore, and is stored before the next HTTP request other than a GET
// or a HEAD. Users see it in status.providerState, so put no secret in it.
func (*Pass) SetState(state any) error {
	data, err := json.Marshal(state)
	if err != nil {
		return invalidCall("cannot encode the provider's state: %v", err)
	}
	if string(data) == "null" {
		data = []byte("{}")
	}
	return fromHost(host.Current().SetState(data))
}

func (p *Pass) stage() error {
	for _, subject := range p.subjects {
		if err := subject.stage(); err != nil {
			return err
		}
	}
	return nil
}

func (s *openSubject) stage() error {
	before, after, err := versionsOf(s.resource, s.staged)
	if err != nil {
		return err
	}
	edit, err := encodeEdit(before, after)
	if edit == nil {
		return err
	}
	if err := host.Current().StageEdit(*edit); err != nil {
		return fromHost(err)
	}
	s.staged = after
	return nil
}
