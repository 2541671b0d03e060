package capwasm

import (
	"context"
	"encoding/json"
	"net/netip"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// PoolRef names a pool of Cluster API's IPAM, in a spec.
type PoolRef struct {
	Name     string `json:"name" doc:"The pool's name."`
	Kind     string `json:"kind,omitempty" doc:"The pool's kind. The default is InClusterIPPool."`
	APIGroup string `json:"apiGroup,omitempty" doc:"The API group of that kind. The default is ipam.cluster.x-k8s.io."`
}

// AddressClaim describes an IPAddressClaim of the subject.
type AddressClaim struct {
	// Name is the subject's name unless set. It must be unique in the namespace, so start the names
	// of further claims with the subject's.
	Name string `json:"name,omitempty"`
	// Pool is where the address comes from.
	Pool PoolRef `json:"pool"`
	// Labels and Annotations are put on the claim if it has to be created.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Allocation is an address that IPAM has reserved for the subject, until the subject is gone.
type Allocation struct {
	Address netip.Addr `json:"address"`
	// Prefix is the length of the network's prefix, in bits.
	Prefix int `json:"prefix"`
	// Gateway is zero if the network has none.
	Gateway netip.Addr `json:"gateway"`
	// Name is the name of the IPAddress object.
	Name string `json:"name"`
	// Pool and Annotations are those of the claim.
	Pool        PoolRef           `json:"pool"`
	Annotations map[string]string `json:"annotations"`
}

// CIDR returns the address with its prefix, as in "10.0.0.5/24".
func (a *Allocation) CIDR() string { return netip.PrefixFrom(a.Address, a.Prefix).String() }

// ClaimAddress creates the claim if necessary, and returns a wait until it has an address from its
// pool. For a subject that is provisioned or being deleted, it waits instead of creating one,
// because the new address would not be the one in use. It needs [Permissions.Addresses].
func (*Pass) ClaimAddress(ctx context.Context, claim AddressClaim) (*Allocation, error) {
	return requestAddress(ctx, claim)
}

// ClaimedAddress returns a wait until the claim of this name has an address from any pool, or
// [ErrNotFound] if there is no such claim. An empty name means the subject's.
func (*Pass) ClaimedAddress(ctx context.Context, name string) (*Allocation, error) {
	return requestAddress(ctx, struct {
		Name string `json:"name,omitempty"`
	}{name})
}

func requestAddress(ctx context.Context, request any) (*Allocation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if data, err = host.Current().ClaimAddress(data); err != nil {
		return nil, fromHost(err)
	}
	if data == nil {
		return nil, notFound("NotFound", "the IPAddressClaim does not exist")
	}
	var allocation Allocation
	if err := json.Unmarshal(data, &allocation); err != nil {
		return nil, err
	}
	return &allocation, nil
}
