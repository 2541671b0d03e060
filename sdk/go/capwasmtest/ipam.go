package capwasmtest

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

const ipamGroup = "ipam.cluster.x-k8s.io"

// Allocate answers the IPAddressClaim of this key, as an IPAM provider would. cidr is like
// "10.0.0.5/24", and gateway may be empty.
func (c *Cluster) Allocate(claimKey, cidr, gateway string) {
	c.t.Helper()
	claim := c.must("IPAddressClaim", claimKey)
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		c.t.Fatal(err)
	}
	spec := patch.Object{"address": prefix.Addr(), "prefix": prefix.Bits(), "gateway": gateway, "poolRef": patch.At(claim.tree, "spec", "poolRef")}
	c.Add(capwasm.KindOf(ipamGroup+"/v1beta2", "IPAddress"), claimKey, string(encode(c.t, nest("spec", spec))))
	c.apply(claim, nest("status", nest("addressRef", nest("name", claim.text("metadata.name")))))
}

type addressRequest struct {
	Name                string
	Pool                *capwasm.PoolRef
	Labels, Annotations map[string]string
}

func (p *pass) ClaimAddress(data []byte) ([]byte, error) {
	var request addressRequest
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, refusal(capwasm.CodeInvalid, "the request for an address: %v", err)
	}
	request.Name = cmp.Or(request.Name, p.subject.text("metadata.name"))
	if pool := request.Pool; pool != nil {
		pool.Kind, pool.APIGroup = cmp.Or(pool.Kind, "InClusterIPPool"), cmp.Or(pool.APIGroup, ipamGroup)
	}
	claim, err := p.ownClaim(request)
	if claim == nil {
		return nil, err
	}
	if problem := p.claimProblem(claim, request.Pool); problem != "" {
		return nil, waitForAddress(request.Name, problem)
	}
	name := claim.text("status.addressRef.name")
	address, err := p.toEntry(p.Get(host.Query{Group: ipamGroup, Kind: "IPAddress", Resource: "ipaddresses", Name: name}))
	if err != nil {
		return nil, err
	}
	if problem := addressProblem(claim, address); problem != "" {
		return nil, waitForAddress(request.Name, "names the IPAddress "+name+", which "+problem)
	}
	allocation := patch.Object{
		"address": address.text("spec.address"), "prefix": patch.At(address.tree, "spec", "prefix"), "gateway": address.text("spec.gateway"),
		"name": name, "pool": patch.At(claim.tree, "spec", "poolRef"), "annotations": patch.At(claim.tree, "metadata", "annotations"),
	}
	return encode(p.t, allocation), nil
}

// ownClaim reads the claim, and creates or adopts it if necessary.
func (p *pass) ownClaim(request addressRequest) (*entry, error) {
	query := host.Query{Group: ipamGroup, Kind: "IPAddressClaim", Resource: "ipaddressclaims", Name: request.Name}
	claim, err := p.toEntry(p.Get(query))
	cluster := p.subject.label(capwasm.ClusterNameLabel)
	switch {
	case claim != nil && len(claim.owners()) == 0 && cluster != nil && cluster == claim.label(capwasm.ClusterNameLabel):
		return p.toEntry(p.Patch(query, encode(p.t, p.ownership())))
	case claim != nil || err != nil || request.Pool == nil:
		return claim, err
	case p.subject.isDeleting() || patch.At(p.subject.tree, "status", "initialization", "provisioned") == true,
		p.machine() != nil && patch.At(p.machine().tree, "spec", "providerID") != nil:
		return nil, waitForAddress(request.Name, "is gone, and a new one would get another address; restore it, or "+
			"delete the Machine, since its address is no longer reserved")
	}
	fields := p.Management.parse(string(encode(p.t, patch.Object{
		"metadata": patch.Object{"labels": request.Labels, "annotations": request.Annotations},
		"spec":     patch.Object{"poolRef": request.Pool, "clusterName": cluster},
	})))
	patch.DropNulls(fields)
	return p.toEntry(p.Create(query, encode(p.t, patch.Apply(fields, p.ownership()))))
}

// ownership returns the patch that makes the subject a claim's controller, in the same Cluster and shard.
func (p *pass) ownership() patch.Object {
	s := p.subject
	return nest("metadata", patch.Object{
		"labels": patch.Object{capwasm.ClusterNameLabel: s.label(capwasm.ClusterNameLabel), capwasm.WatchFilterLabel: s.label(capwasm.WatchFilterLabel)},
		"ownerReferences": []capwasm.OwnerReference{{
			APIVersion: s.text("apiVersion"), Kind: s.kind, Name: s.text("metadata.name"), UID: s.text("metadata.uid"), Controller: true,
		}},
	})
}

func (p *pass) claimProblem(claim *entry, wanted *capwasm.PoolRef) string {
	isSubject := func(owner any) bool { return patch.At(owner, "uid") == p.subject.text("metadata.uid") }
	switch {
	case !slices.ContainsFunc(claim.owners(), isSubject):
		return "has another owner"
	case claim.isDeleting():
		return "is being deleted"
	case wanted != nil && wanted.Kind+" "+wanted.Name != poolOfAddress(claim):
		return "is for another pool, " + poolOfAddress(claim)
	case claim.text("status.addressRef.name") != "":
		return ""
	}
	problem := "has no address from " + poolOfAddress(claim) + " yet"
	if cause, _ := patch.At(claim.condition("Ready"), "message").(string); cause != "" {
		problem += ": " + cause
	}
	return problem
}

func addressProblem(claim, address *entry) string {
	if address == nil {
		return "does not exist"
	}
	ip, ipErr := netip.ParseAddr(address.text("spec.address"))
	number, _ := patch.At(address.tree, "spec", "prefix").(json.Number)
	prefix, prefixErr := number.Int64()
	_, gatewayErr := netip.ParseAddr(address.text("spec.gateway"))
	switch {
	case poolOfAddress(address) != poolOfAddress(claim):
		return "is from another pool"
	case ipErr != nil:
		return "has an invalid address"
	case prefixErr != nil || prefix < 0 || prefix > int64(ip.BitLen()):
		return "has an invalid prefix"
	case gatewayErr != nil && address.text("spec.gateway") != "":
		return "has an invalid gateway"
	}
	return ""
}

// poolOfAddress returns the kind and the name of the pool of an IPAddress or a claim.
func poolOfAddress(e *entry) string {
	return e.text("spec.poolRef.kind") + " " + e.text("spec.poolRef.name")
}

func waitForAddress(claim, problem string) error {
	return pending("WaitingForAddress", "IPAddressClaim %s %s", claim, problem)
}
