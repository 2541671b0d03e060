package capwasm

import (
	"maps"
	"slices"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Pass is one run over one object, the subject.
//
// What is set on it is staged. The host writes it when the pass returns, in the fields that the
// installed CRD has for it, and only where it differs from what is stored. A panic discards it.
type Pass struct {
	subject Resource // nil for a provider
}

// Settings decodes the plugin's settings, with Secret references resolved, into a pointer.
//
// Since --set gives strings, "false" and "8080" read as a boolean and a number, the reverse
// holds too, and a string of JSON reads as a slice, map or struct. A [time.Duration] is written
// like "90s". An absent key takes the tag "default", and one that the struct lacks is an error.
func (*Pass) Settings(into any) error { return decodeSettings(host.Current().Settings(), into) }

// Lane is the lowest number that no other running pass of this controller has. An allocator
// starts at this candidate, so that concurrent passes do not collide.
func (*Pass) Lane() int { return host.Current().Lane() }

// SetCondition sets a condition, to which the host adds the time and generation. Where the CRD
// has none, a change shows as an event. Setting Ready overrides the one from the outcome.
func (*Pass) SetCondition(c Condition) error {
	return fromHost(host.Current().SetCondition(host.Condition{
		Type: c.Type, Status: string(c.Status), Reason: c.Reason, Message: c.Message, Severity: c.Severity,
	}))
}

// RemoveCondition removes the condition of this type, if there is one.
func (*Pass) RemoveCondition(conditionType string) { host.Current().RemoveCondition(conditionType) }

// SetProvisioned marks the subject provisioned, permanently. A machine needs a provider ID first.
func (*Pass) SetProvisioned() error { return fromHost(host.Current().SetProvisioned()) }

// SetProviderID sets exactly the provider ID that the machine's Node will carry. It fails with
// [ErrNotOwner] if another object holds it.
func (*Pass) SetProviderID(id string) error { return fromHost(host.Current().SetProviderID(id)) }

// SetAddresses replaces a machine's addresses.
func (*Pass) SetAddresses(addresses []Address) error {
	var pairs []host.Pair
	for _, address := range addresses {
		pairs = append(pairs, host.Pair{Key: string(address.Type), Value: address.Address})
	}
	return fromHost(host.Current().SetAddresses(pairs))
}

// SetFailureDomain says where a machine really is.
func (*Pass) SetFailureDomain(name string) error {
	return fromHost(host.Current().SetFailureDomain(name))
}

// SetControlPlaneEndpoint says where a cluster's API server is reached.
func (*Pass) SetControlPlaneEndpoint(endpoint Endpoint) error {
	return fromHost(host.Current().SetControlPlaneEndpoint(endpoint.Host, endpoint.Port))
}

// SetFailureDomains says where a cluster's machines can go.
func (*Pass) SetFailureDomains(domains []FailureDomain) error {
	var lowered []host.FailureDomain
	for _, domain := range domains {
		var attributes []host.Pair
		for _, key := range slices.Sorted(maps.Keys(domain.Attributes)) {
			attributes = append(attributes, host.Pair{Key: key, Value: domain.Attributes[key]})
		}
		lowered = append(lowered, host.FailureDomain{Name: domain.Name, ControlPlane: domain.ControlPlane, Attributes: attributes})
	}
	return fromHost(host.Current().SetFailureDomains(lowered))
}

// SetTerminalFailure sets failureReason and failureMessage, which older Cluster API releases
// copy and never clear. Return an error as well, for the condition.
func (*Pass) SetTerminalFailure(reason, message string) error {
	return fromHost(host.Current().SetTerminalFailure(reason, message))
}

// BlockMove makes "clusterctl move" wait while work cannot stop promptly.
func (*Pass) BlockMove(blocked bool) { host.Current().BlockMove(blocked) }

// RequeueAfter asks for another pass after this long at the latest, whatever the outcome.
func (*Pass) RequeueAfter(delay time.Duration) { host.Current().RequeueAfter(delay) }

// EventType is the type of a Kubernetes event.
type EventType string

const (
	EventNormal  EventType = "Normal"  // things go as they should
	EventWarning EventType = "Warning" // somebody should look
)

// Event records an event on the subject. Repeats are folded. See also [Client.Event].
func (*Pass) Event(eventType EventType, reason, message string) {
	host.Current().Event(host.Event{Warning: eventType == EventWarning, Reason: reason, Message: message})
}

// Now is the host's time in whole milliseconds. Unlike [time.Now], a test can set it.
func (*Pass) Now() time.Time { return host.Current().Now() }

// Random returns up to 64 KiB of bytes fit for keys and tokens, as crypto/rand does.
func (*Pass) Random(length uint32) []byte { return host.Current().Random(length) }

// MemoGet reads the memo, a cache that the passes of a revision share. An entry can vanish at
// any time, so it saves work but never holds state.
func (*Pass) MemoGet(key string) (value []byte, ok bool) { return host.Current().MemoGet(key) }

// MemoSet writes an entry of the memo. A lifetime of zero removes it.
func (*Pass) MemoSet(key string, value []byte, lifetime time.Duration) {
	host.Current().MemoSet(key, value, lifetime)
}

// MemoAdd writes an entry unless it exists, and reports whether it did: of many passes that
// want to refresh something, one goes ahead.
func (*Pass) MemoAdd(key string, value []byte, lifetime time.Duration) bool {
	return host.Current().MemoAdd(key, value, lifetime)
}
