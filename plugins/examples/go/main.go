// A provider of VMs and load balancers, for the service that "capwasm-sim vms" runs.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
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
	vms := &service{pass: machine.Pass, credentials: spec.Credentials, collection: "vms"}
	vm, err := vms.ensure(ctx, func(vm *server) error {
		if machine.ProviderID != "" { // A second VM would join the cluster under the first one's name.
			return capwasm.Fail("VMGone", "%s is gone", machine.ProviderID)
		}
		bootstrap, err := machine.BootstrapData(ctx)
		if err != nil {
			return err
		}
		return vms.create(ctx, url.Values{"image": {spec.Image}, "cpus": {fmt.Sprint(spec.CPUs)}}, bootstrap.Data, vm)
	})
	addresses := []capwasm.Address{{Type: capwasm.InternalIP, Address: vm.IP}}
	return capwasm.Instance{ProviderID: vm.providerID(), Addresses: addresses}, err
}

func (spec ExampleMachine) Delete(ctx context.Context, machine *capwasm.Machine) error {
	vms := &service{pass: machine.Pass, credentials: spec.Credentials, collection: "vms"}
	return vms.destroy(ctx)
}

type ExampleCluster struct {
	_           struct{}          `doc:"A load balancer for a cluster's API servers."`
	Credentials capwasm.SecretRef `json:"credentials" doc:"A Secret with the keys url and token."`
}

func (spec ExampleCluster) Provision(ctx context.Context, cluster *capwasm.Cluster) (capwasm.Infrastructure, error) {
	balancers := &service{pass: cluster.Pass, credentials: spec.Credentials, collection: "balancers", endpoint: cluster.Endpoint.Host}
	balancer, err := balancers.ensure(ctx, func(balancer *server) error {
		if cluster.Endpoint.Host != "" { // A second balancer would have an address that no machine knows.
			return capwasm.Fail("BalancerGone", "%s is gone", cluster.Endpoint.Host)
		}
		return balancers.create(ctx, url.Values{}, nil, balancer)
	})
	return capwasm.Infrastructure{Endpoint: capwasm.Endpoint{Host: balancer.IP, Port: 6443}}, err
}

func (spec ExampleCluster) Delete(ctx context.Context, cluster *capwasm.Cluster) error {
	balancers := &service{pass: cluster.Pass, credentials: spec.Credentials, collection: "balancers", endpoint: cluster.Endpoint.Host}
	return balancers.destroy(ctx)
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

type server struct {
	ID    string `json:"id"`
	Label string `json:"label,omitempty"`
	IP    string `json:"ip,omitempty"`
}

func (s server) providerID() string { return "example://" + s.ID }

// service holds the VMs or balancers that have one object's name. A name does not prove ownership,
// so the server that belongs to the object also has the object's mark as its label.
type service struct {
	pass                 *capwasm.Pass
	credentials          capwasm.SecretRef
	collection, endpoint string

	// find sets the remaining fields.
	mark         capwasm.Mark
	secret       map[string]string
	installation string
}

// ensure finds the server or calls create, and returns a wait until the server has an address.
func (s *service) ensure(ctx context.Context, create func(*server) error) (server, error) {
	found, err := s.find(ctx)
	if err == nil && found.ID == "" {
		err = create(&found)
	}
	if err == nil && found.IP == "" {
		err = capwasm.Poll("Booting", "", time.Second)
	}
	return found, err
}

func (s *service) create(ctx context.Context, query url.Values, body []byte, made *server) error {
	if err := s.pass.SetBackend(s.installation); err != nil {
		return err
	}
	query.Set("label", s.mark.Text)
	return s.call(ctx, "POST", query, body, made)
}

func (s *service) destroy(ctx context.Context) error {
	found, err := s.find(ctx)
	if errors.Is(err, capwasm.ErrNotOwner) {
		return nil
	}
	if err != nil || found.ID == "" {
		return err
	}
	return cmp.Or(s.call(ctx, "DELETE", url.Values{"id": {found.ID}}, nil, nil), capwasm.Poll("Destroying", "", time.Second))
}

// find returns the server that the object owns, if any. It fails with ErrNotOwner if all the
// servers of this name belong to others. It also fails if the service cannot be reached, or if it
// is a different installation from the one that the object records.
func (s *service) find(ctx context.Context) (_ server, err error) {
	if s.mark, err = s.pass.Mark(); err != nil {
		return server{}, err
	}
	var servers []server
	if s.secret, err = s.credentials.Trimmed(ctx, "url", "token"); err == nil {
		err = s.call(ctx, "GET", url.Values{}, nil, &servers)
	}
	if err != nil {
		s.pass.ReportBackendUnavailable()
		return server{}, err
	}
	if _, err = s.pass.CheckBackend(s.installation); err != nil {
		return server{}, err
	}
	for _, found := range servers {
		// For a balancer without a label, the endpoint serves as the provider ID.
		if found.Label != "" || s.endpoint == "" || found.IP != s.endpoint {
			if err = s.pass.CheckOwner(found.providerID(), found.Label, found.providerID()); err != nil {
				continue
			}
		}
		return found, s.pass.SetBackend(s.installation)
	}
	return server{}, err
}

func (s *service) call(ctx context.Context, method string, query url.Values, body []byte, answer any) error {
	// After a handover, only the mark still has the original owner's namespace and name.
	query.Set("name", s.mark.Text[:strings.LastIndex(s.mark.Text, "/")])
	target := strings.TrimRight(s.secret["url"], "/") + "/" + s.collection + "?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return capwasm.NoRetry("InvalidSecret", "key url of Secret %s is no URL", s.credentials.Name)
	}
	request.Header.Set("Authorization", "Bearer "+s.secret["token"])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusUnprocessableEntity {
		refusal, _ := io.ReadAll(response.Body)
		return capwasm.NoRetry("Refused", "%s", refusal)
	}
	s.installation = response.Header.Get("X-Installation")
	return capwasm.DecodeResponse(response, answer)
}
