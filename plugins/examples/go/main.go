// A provider of VMs and load balancers, for the service that "capwasm-sim vms" runs.
package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

type ExampleMachine struct {
	_           struct{}          `doc:"A virtual machine."`
	Image       string            `json:"image" doc:"The disk image to boot."`
	CPUs        int32             `json:"cpus" default:"2" minimum:"1" doc:"How many processors it has."`
	Credentials capwasm.SecretRef `json:"credentials" doc:"A Secret with the keys url and token."`
}

func (spec ExampleMachine) Provision(ctx context.Context, machine *capwasm.Machine) (capwasm.Instance, error) {
	vms := service{spec.Credentials, "vms", machine.Key()}
	vm, err := vms.ensure(ctx, func(vm *server) error {
		if machine.ProviderID != "" { // A second VM would join the cluster under the first one's name.
			return capwasm.NoRetry("VMGone", "%s is gone", machine.ProviderID)
		}
		bootstrap, err := machine.BootstrapData(ctx)
		if err != nil {
			return err
		}
		return vms.call(ctx, "POST", url.Values{"image": {spec.Image}, "cpus": {fmt.Sprint(spec.CPUs)}}, bootstrap.Data, vm)
	})
	addresses := []capwasm.Address{{Type: capwasm.InternalIP, Address: vm.IP}}
	return capwasm.Instance{ProviderID: "example://" + vm.ID, Addresses: addresses}, err
}

func (spec ExampleMachine) Delete(ctx context.Context, machine *capwasm.Machine) error {
	return service{spec.Credentials, "vms", machine.Key()}.destroy(ctx)
}

type ExampleCluster struct {
	_           struct{}          `doc:"A load balancer for a cluster's API servers."`
	Credentials capwasm.SecretRef `json:"credentials" doc:"A Secret with the keys url and token."`
}

func (spec ExampleCluster) Provision(ctx context.Context, cluster *capwasm.Cluster) (capwasm.Infrastructure, error) {
	balancers := service{spec.Credentials, "balancers", cluster.Key()}
	balancer, err := balancers.ensure(ctx, func(balancer *server) error {
		return balancers.call(ctx, "POST", url.Values{}, nil, balancer)
	})
	return capwasm.Infrastructure{Endpoint: capwasm.Endpoint{Host: balancer.IP, Port: 6443}}, err
}

func (spec ExampleCluster) Delete(ctx context.Context, cluster *capwasm.Cluster) error {
	return service{spec.Credentials, "balancers", cluster.Key()}.destroy(ctx)
}

func plugin(struct{}) (*capwasm.Plugin, error) {
	return &capwasm.Plugin{
		Name:        "example-go",
		Version:     "0.1.0",
		Controllers: []*capwasm.Controller{capwasm.MachineController[ExampleMachine](), capwasm.ClusterController[ExampleCluster]()},
		Permissions: capwasm.Permissions{Management: []capwasm.Rule{capwasm.SecretKind.Rule(capwasm.VerbGet)}},
	}, nil
}

func init() { capwasm.Register(plugin) }
func main() {}

// service is the service's VMs or balancers of one name.
type service struct {
	credentials      capwasm.SecretRef
	collection, name string
}

type server struct {
	ID string `json:"id"`
	IP string `json:"ip,omitempty"`
}

// ensure finds the server or has it created, and waits until it has an address.
func (s service) ensure(ctx context.Context, create func(*server) error) (server, error) {
	found, err := s.find(ctx)
	if err == nil && found.ID == "" {
		err = create(&found)
	}
	if err == nil && found.IP == "" {
		err = capwasm.Poll("Booting", "", time.Second)
	}
	return found, err
}

func (s service) destroy(ctx context.Context) error {
	found, err := s.find(ctx)
	if err != nil || found.ID == "" {
		return err
	}
	return cmp.Or(s.call(ctx, "DELETE", url.Values{"id": {found.ID}}, nil, nil), capwasm.Poll("Destroying", "", time.Second))
}

func (s service) find(ctx context.Context) (server, error) {
	var found []server
	if err := s.call(ctx, "GET", url.Values{}, nil, &found); err != nil || len(found) == 0 {
		return server{}, err
	}
	return found[len(found)-1], nil
}

func (s service) call(ctx context.Context, method string, query url.Values, body []byte, answer any) error {
	secret, err := s.credentials.Trimmed(ctx, "url", "token")
	if err != nil {
		return err
	}
	query.Set("name", s.name)
	target := strings.TrimRight(secret["url"], "/") + "/" + s.collection + "?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return capwasm.NoRetry("InvalidSecret", "key url of Secret %s is no URL", s.credentials.Name)
	}
	request.Header.Set("Authorization", "Bearer "+secret["token"])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusUnprocessableEntity {
		refusal, _ := io.ReadAll(response.Body)
		return capwasm.NoRetry("Refused", "%s", refusal)
	}
	return capwasm.DecodeResponse(response, answer)
}
