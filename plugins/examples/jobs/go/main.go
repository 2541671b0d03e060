// A provider of VMs with static addresses, for the jobs of the service that "capwasm-sim vms" runs.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

type JobsMachine struct {
	Image       string            `json:"image" doc:"The disk image to boot."`
	Pool        capwasm.PoolRef   `json:"pool" doc:"The pool that its address comes from."`
	Credentials capwasm.SecretRef `json:"credentials" doc:"A Secret with the keys url and token."`
}

// item is a VM or a job.
type item struct {
	ID           string `json:"id"`
	State, Error string `json:",omitempty"`
}

func (spec JobsMachine) Provision(ctx context.Context, machine *capwasm.Machine) (none capwasm.Instance, _ error) {
	name, vms, err := spec.find(ctx, machine)
	if err != nil {
		return none, err
	}
	if len(vms) == 0 && machine.ProviderID != "" {
		return none, capwasm.Fail("VMGone", "%s is gone", machine.ProviderID)
	}
	ip, err := machine.ClaimAddress(ctx, capwasm.AddressClaim{Pool: spec.Pool})
	if err != nil {
		return none, err
	}
	if len(vms) > 0 {
		addresses := []capwasm.Address{{Type: capwasm.InternalIP, Address: ip.Address.String()}}
		return capwasm.Instance{ProviderID: "jobs://" + vms[0].ID, Addresses: addresses}, nil
	}
	bootstrap, err := machine.BootstrapData(ctx)
	if err != nil {
		return none, err
	}
	query := url.Values{"action": {"create"}, "name": {name}, "image": {spec.Image}, "address": {ip.CIDR()}}
	if ip.Gateway.IsValid() {
		query.Set("gateway", ip.Gateway.String())
	}
	return none, machine.StartOperation(ctx, "create the VM", func() (string, error) {
		job, err := call[item](ctx, machine, spec.Credentials, "POST", "/jobs?"+query.Encode(), bootstrap.Data)
		return job.ID, err
	})
}

func (spec JobsMachine) Delete(ctx context.Context, machine *capwasm.Machine) error {
	_, vms, err := spec.find(ctx, machine)
	if err != nil || len(vms) == 0 {
		return err
	}
	return machine.StartRepeatableOperation(ctx, "destroy the VM", func() (string, error) {
		job, err := call[item](ctx, machine, spec.Credentials, "POST", "/jobs?action=destroy&id="+url.QueryEscape(vms[0].ID), nil)
		return job.ID, err
	})
}

// find waits for the last job, and returns the name in the machine's mark and the VMs that have it.
func (spec JobsMachine) find(ctx context.Context, machine *capwasm.Machine) (name string, vms []item, _ error) {
	_, followErr := machine.FollowOperation(func(id string) (capwasm.Job, error) {
		job, err := call[item](ctx, machine, spec.Credentials, "GET", "/jobs?id="+url.QueryEscape(id), nil)
		if failure, ok := errors.AsType[*capwasm.Error](err); ok && failure.Status == http.StatusNotFound {
			return capwasm.Job{State: capwasm.OperationUnanswered}, nil
		}
		// The service names a job's states as capwasm does.
		return capwasm.Job{State: capwasm.OperationState(job.State), Message: job.Error}, err
	})
	mark, markErr := machine.Mark()
	if err := cmp.Or(followErr, markErr); err != nil {
		return "", nil, err
	}
	vms, err := call[[]item](ctx, machine, spec.Credentials, "GET", "/vms?name="+url.QueryEscape(mark.Name), nil)
	return mark.Name, vms, err
}

// call sends a request, and fails if the answer is from another installation than the machine's.
func call[T any](ctx context.Context, machine *capwasm.Machine, credentials capwasm.SecretRef, method, path string, body []byte) (answer T, _ error) {
	secret, err := credentials.Trimmed(ctx, "url", "token")
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(secret["url"], "/")+path, bytes.NewReader(body))
	if err != nil {
		return answer, capwasm.NoRetry("InvalidSecret", "key url of Secret %s is no URL", credentials.Name)
	}
	request.Header.Set("Authorization", "Bearer "+secret["token"])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	if installation := response.Header.Get("X-Installation"); installation != "" {
		if _, err = machine.CheckBackend(installation); err == nil && response.StatusCode < 300 {
			err = machine.SetBackend(installation)
		}
	}
	err = cmp.Or(err, capwasm.DecodeResponse(response, &answer))
	return answer, err
}

// JobsCluster is a cluster whose endpoint the user provides.
type JobsCluster struct{}

func (JobsCluster) Provision(context.Context, *capwasm.Cluster) (capwasm.Infrastructure, error) {
	return capwasm.Infrastructure{}, nil
}

func (JobsCluster) Delete(context.Context, *capwasm.Cluster) error { return nil }

func plugin(struct{}) (*capwasm.Plugin, error) {
	return &capwasm.Plugin{
		Name:        "jobs-go",
		Version:     "0.1.0",
		Controllers: []*capwasm.Controller{capwasm.MachineController[JobsMachine](), capwasm.ClusterController[JobsCluster]()},
		Operations:  capwasm.OperationTiming{Poll: time.Second, Hold: 5 * time.Second}, // The service's jobs take two seconds.
		Permissions: capwasm.Permissions{Management: []capwasm.Rule{capwasm.SecretKind.Rule(capwasm.VerbGet)}, Addresses: true},
	}, nil
}

func init() { capwasm.Register(plugin) }
func main() {}
