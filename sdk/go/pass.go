package capwasm

import (
	"maps"
	"slices"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Pass is one run of a controller for one object, which is called the subject.
//
// What is set on it is staged. The host writes it when the pass returns, in the fields that the
// installed CRD has for it, and only where it differs from what is stored. A panic discards it.
type Pass struct {
	subjects []*openSubject // the copies that [Edit] has open
}

// Settings decodes the plugin's settings, with Secret references resolved, into a pointer.
//
// Values are converted to the type of their field, because --set gives only strings. "false" and
// "8080" can be read as a boolean and a number, a boolean or a number as a string, and a string of
// JSON as a slice, map or struct. A [time.Duration] is written like "90s". An absent key gets the
// value of the tag "default", and a key that the struct lacks is an error.
func (*Pass) Settings(into any) error { return decodeSettings(host.Current().Settings(), into) }

// Lane returns the lowest number that no other running pass of this controller has. A pass that
// picks from a list of free resources can start at this index, so that concurrent passes do not
// pick the same one.
func (*Pass) Lane() int { return host.Current().Lane() }

// SetCondition sets a condition on the subject. If the CRD has no conditions, the host reports each
// change as an event. Setting Ready overrides the condition that the host derives from the outcome
// of the pass. The host adds the time and the generation.
func (*Pass) SetCondition(c Condition) error {
	return fromHost(host.Current().SetCondition(host.Condition{
		Type: c.Type, Status: string(c.Status), Reason: c.Reason, Message: c.Message, Severity: c.Severity,
	}))
}

// RemoveCondition removes the condition of this type, if there is one.
func (*Pass) RemoveCondition(conditionType string) { host.Current().RemoveCondition(conditionType) }

// SetProvisioned marks the subject as provisioned, permanently. For a machine, set the provider ID
// first.
func (*Pass) SetProvisioned() error { return fromHost(host.Current().SetProvisioned()) }

// SetProviderID sets the machine's provider ID, which must equal that of its Node. It fails with
// [ErrNotOwner] if another object has this ID.
func (*Pass) SetProviderID(id string) error { return fromHost(host.Current().SetProviderID(id)) }

// SetAddresses replaces a machine's addresses.
func (*Pass) SetAddresses(addresses []Address) error {
	var pairs []host.Pair
	for _, address := range addresses {
		pairs = append(pairs, host.Pair{Key: string(address.Type), Value: address.Address})
	}
	return fromHost(host.Current().SetAddresses(pairs))
}

// SetFailureDomain reports the failure domain in which the machine was placed.
func (*Pass) SetFailureDomain(name string) error {
	return fromHost(host.Current().SetFailureDomain(name))
}

// SetControlPlaneEndpoint reports the address of the cluster's API server.
func (*Pass) SetControlPlaneEndpoint(endpoint Endpoint) error {
	return fromHost(host.Current().SetControlPlaneEndpoint(endpoint.Host, endpoint.Port))
}

// SetFailureDomains replaces the list of failure domains in which the cluster's machines can be
// placed.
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

// BlockMove blocks or unblocks "clusterctl move". Block it while the plugin has work in progress
// that it cannot stop promptly.
func (*Pass) BlockMove(blocked bool) { host.Current().BlockMove(blocked) }

// RequeueAfter asks for another pass after this long at the latest, whatever the outcome.
func (*Pass) RequeueAfter(delay time.Duration) { host.Current().RequeueAfter(delay) }

// EventType is the type of a Kubernetes event.
type EventType string

const (
	EventNormal  EventType = "Normal"  // normal operation
	EventWarning EventType = "Warning" // a problem that may need attention
)

// Event records a Kubernetes event on the subject. The host aggregates repeated events. For other
// objects, see [Client.Event].
func (*Pass) Event(eventType EventType, reason, message string) {
	host.Current().Event(host.Event{Warning: eventType == EventWarning, Reason: reason, Message: message})
}

// Now returns the host's time in whole milliseconds. Unlike [time.Now], a test can set it.
func (*Pass) Now() time.Time { return host.Current().Now() }

// Random returns cryptographically secure random bytes, at most 64 KiB of them.
func (*Pass) Random(length uint32) []byte { return host.Current().Random(length) }

// MemoGet reads an entry of the memo, a cache that all passes of one plugin revision share. The
// host may evict an entry at any time, so use the memo to save work and never to hold state.
func (*Pass) MemoGet(key string) (value []byte, ok bool) { return host.Current().MemoGet(key) }

// MemoSet writes an entry of the memo. A lifetime of zero removes it.
func (*Pass) MemoSet(key string, value []byte, lifetime time.Duration) {
	host.Current().MemoSet(key, value, lifetime)
}

// MemoAdd writes a memo entry unless the key exists, and reports whether it did. When many passes
// want to refresh the same thing, this picks one of them.
func (*Pass) MemoAdd(key string, value []byte, lifetime time.Duration) bool {
	return host.Current().MemoAdd(key, value, lifetime)
}
