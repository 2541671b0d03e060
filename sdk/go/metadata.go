package capwasm

import (
	"strings"
	"time"
)

// Metadata is an object's metadata. A field is zero if it is unset, or was not read.
type Metadata struct {
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// UID distinguishes this object from earlier ones of the same name. It changes in "clusterctl
	// move" and in a restore.
	UID               string    `json:"uid,omitempty"`
	ResourceVersion   string    `json:"resourceVersion,omitempty"`
	Generation        int64     `json:"generation,omitempty"`
	CreationTimestamp time.Time `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time `json:"deletionTimestamp,omitzero"`
	// Labels and Annotations are never nil in an object that was read.
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	OwnerReferences []OwnerReference  `json:"ownerReferences,omitempty"`
	// Finalizers delay deletion. The host adds and removes the controller's finalizer on the
	// subject.
	Finalizers []string `json:"finalizers,omitempty"`
}

// Key returns "namespace/name", or the name alone if there is no namespace. It is unique within a
// kind and survives "clusterctl move", so it is a good name for a backend resource.
func (m *Metadata) Key() string { return strings.TrimPrefix(m.Namespace+"/"+m.Name, "/") }

// IsDeleting reports whether the object is being deleted.
func (m *Metadata) IsDeleting() bool { return !m.DeletionTimestamp.IsZero() }

// Owner finds the first owner of a kind, in any version.
func (m *Metadata) Owner(kind Kind) (OwnerReference, bool) {
	for _, owner := range m.OwnerReferences {
		if owner.Kind == kind.Name && KindOf(owner.APIVersion, owner.Kind).Group == kind.Group {
			return owner, true
		}
	}
	return OwnerReference{}, false
}

// ClusterName returns the name of the Cluster that owns the object, or else the value of its
// cluster-name label. That Cluster may no longer exist.
func (m *Metadata) ClusterName() string {
	if owner, ok := m.Owner(Kind{Group: "cluster.x-k8s.io", Name: "Cluster"}); ok {
		return owner.Name
	}
	return m.Labels[ClusterNameLabel]
}

// OwnerReference names an object's owner, in the same namespace or cluster-scoped.
type OwnerReference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	// Controller marks the one owner that manages the object.
	Controller bool `json:"controller,omitempty"`
	// BlockOwnerDeletion makes a deletion of the owner in the foreground wait for the object.
	BlockOwnerDeletion bool `json:"blockOwnerDeletion,omitempty"`
}

// Condition is one aspect of an object's state, in both of Cluster API's formats.
type Condition struct {
	Type               string          `json:"type" doc:"The aspect, in CamelCase."`
	Status             ConditionStatus `json:"status" doc:"True, False or Unknown."`
	Reason             string          `json:"reason,omitempty" doc:"The cause, as one word in CamelCase."`
	Message            string          `json:"message,omitempty" doc:"The cause, for a person."`
	Severity           string          `json:"severity,omitempty" doc:"Error, Warning or Info: how much it matters that the status is False."`
	LastTransitionTime time.Time       `json:"lastTransitionTime,omitzero" doc:"When the status last changed."`
	ObservedGeneration int64           `json:"observedGeneration,omitempty" doc:"The generation of the object that this was found for."`
}

// ConditionStatus says whether a [Condition] holds.
type ConditionStatus string

const (
	ConditionTrue    ConditionStatus = "True"
	ConditionFalse   ConditionStatus = "False"
	ConditionUnknown ConditionStatus = "Unknown"
)
