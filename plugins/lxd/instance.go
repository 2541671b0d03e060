package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

// operationFailed is the reason for a change that the server has refused or could not finish.
const operationFailed = "OperationFailed"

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
	if refusal, ok := errors.AsType[*apiError](err); ok && refusal.Code == http.StatusNotFound {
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
	return i.change(ctx, "Starting", "PUT", i.path()+"/state", map[string]any{"action": "start"})
}

func (i *instance) stop(ctx context.Context) error {
	return i.change(ctx, "Stopping", "PUT", i.path()+"/state", map[string]any{"action": "stop", "force": true})
}

func (i *instance) delete(ctx context.Context) error {
	return i.change(ctx, "Deleting", "DELETE", i.path(), nil)
}

// change begins an operation on the instance. It never returns nil, so that a later pass looks at
// what has come of it.
func (i *instance) change(ctx context.Context, reason, method, path string, body any) error {
	var begun operation
	err := i.server.call(ctx, method, path, body, &begun)
	if refusal, ok := errors.AsType[*apiError](err); ok && refusal.Code != http.StatusServiceUnavailable {
		return capwasm.Poll(operationFailed, fmt.Sprintf("%s the instance %s: %s", reason, i.name, refusal), retryPeriod)
	}
	if err != nil {
		return err
	}
	// Most failures come at once, and waiting for them here shows them even on a busy host. The
	// answer is not used, because versions disagree on how it tells a failure from a timeout.
	_ = i.server.call(ctx, "GET", "/1.0/operations/"+begun.ID+"/wait?timeout=2", nil, nil)
	return cmp.Or(i.checkIdle(ctx), capwasm.Poll(reason, reason+" the instance "+i.name, pollPeriod))
}

type operation struct {
	ID, Class, Description, Err string
	// One of these two names the instance, depending on the server's version.
	Resources struct{ Instances []string }
	Metadata  struct {
		EntityURL string `json:"entity_url"`
	}
}

// checkIdle returns a wait while an operation on the instance runs, or has just failed. Asking the
// server, and not a record of our own, also finds an operation that began just before a crash.
func (i *instance) checkIdle(ctx context.Context) error {
	var byStatus map[string][]operation
	if err := i.server.call(ctx, "GET", "/1.0/operations?recursion=1", nil, &byStatus); err != nil {
		return i.server.asOutage(err)
	}
	isInstance := func(link string) bool { return strings.HasPrefix(link+"?", i.path()+"?") }
	for _, it := range slices.Concat(byStatus["pending"], byStatus["running"], byStatus["failure"]) {
		// Other classes are consoles and shells, which must not hold up a deletion.
		if it.Class != "task" || !slices.ContainsFunc(append(it.Resources.Instances, it.Metadata.EntityURL), isInstance) {
			continue
		}
		if it.Err != "" {
			return capwasm.Poll(operationFailed, it.Description+" "+i.name+": "+it.Err, retryPeriod)
		}
		return capwasm.Poll("OperationRunning", it.Description+" "+i.name, pollPeriod)
	}
	return nil
}
