package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

// instance is a container or a VM. The exported fields are what the server says about it.
type instance struct {
	server     *client
	name, mark string

	Status     string
	Config     map[string]string
	LastUsedAt time.Time `json:"last_used_at"`
	State      struct {
		Network map[string]struct {
			HostName  string `json:"host_name"`
			Addresses []struct{ Family, Address, Netmask, Scope string }
		}
	}
}

func (i *instance) path() string { return "/1.0/instances/" + i.name }
func (i *instance) exists() bool { return i.Status != "" }
func (i *instance) hasRun() bool { return i.LastUsedAt.Unix() > 0 }

// isRunning also accepts Ready, which a running guest can set by itself.
func (i *instance) isRunning() bool { return i.Status == "Running" || i.Status == "Ready" }

func (i *instance) read(ctx context.Context) error {
	err := i.server.call(ctx, "GET", i.path()+"?recursion=1", nil, i)
	if isNotFound(err) {
		return nil
	}
	return i.server.asOutage(err)
}

// addresses returns the addresses on the interfaces that the server has attached. One
// without a subnet is likely a virtual IP, and counts only if there is no other, as on a routed NIC.
func (i *instance) addresses() []capwasm.Address {
	var inSubnet, single []capwasm.Address
	for _, name := range slices.Sorted(maps.Keys(i.State.Network)) {
		nic := i.State.Network[name]
		for _, ip := range nic.Addresses {
			address := capwasm.Address{Type: capwasm.InternalIP, Address: ip.Address}
			switch {
			case nic.HostName == "" || ip.Scope != "global":
			case ip.Netmask == "128" || ip.Netmask == "32" && ip.Family == "inet":
				single = append(single, address)
			default:
				inSubnet = append(inSubnet, address)
			}
		}
	}
	if len(inSubnet) == 0 {
		return single
	}
	return inSubnet
}

func (i *instance) start(ctx context.Context) error {
	return i.change(ctx, "start", "PUT", i.path()+"/state", map[string]any{"action": "start"})
}

func (i *instance) stop(ctx context.Context) error {
	return i.change(ctx, "stop", "PUT", i.path()+"/state", map[string]any{"action": "stop", "force": true})
}

func (i *instance) delete(ctx context.Context) error {
	return i.change(ctx, "delete", "DELETE", i.path(), nil)
}

// change begins an operation on an instance that exists, which does no harm if it is sent twice.
func (i *instance) change(ctx context.Context, verb, method, path string, body any) error {
	request := capwasm.OperationRequest{Name: verb + " the instance " + i.name, Repeatable: true}
	return i.server.change(ctx, request, method, path, body)
}
