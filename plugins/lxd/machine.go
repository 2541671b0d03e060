package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"unicode/utf8"

	"capwasm.cluster.x-k8s.io/capwasm"
)

// markKey is the key of an instance's config that holds the mark of its machine.
const markKey = "user.capwasm.mark"

// LXDMachine is one instance, which is named after the machine's mark.
type LXDMachine struct {
	_        struct{}                     `doc:"A container or a virtual machine in LXD or Incus."`
	Image    Image                        `json:"image" doc:"An image with cloud-init." schema:"{\"x-kubernetes-validations\": [{\"rule\": \"has(self.alias) != has(self.fingerprint)\", \"message\": \"give either alias or fingerprint\"}]}"`
	Type     string                       `json:"type" default:"container" enum:"container,virtual-machine" doc:"The type of the instance."`
	Profiles []string                     `json:"profiles,omitempty" doc:"The profiles to apply in place of the image's, which is usually default."`
	CPUs     int32                        `json:"cpus,omitempty" minimum:"1" doc:"Sets limits.cpu."`
	Memory   string                       `json:"memory,omitempty" doc:"Sets limits.memory, in the server's units, such as 4GiB."`
	Config   map[string]string            `json:"config,omitempty" doc:"Further options of the instance."`
	Devices  map[string]map[string]string `json:"devices,omitempty" doc:"Further devices, by name. Each replaces a profile's device of that name."`
	Target   string                       `json:"target,omitempty" doc:"The member of a clustered server to run on, or a group of members as @NAME."`
}

// Image has the fields of the API's instance source that choose an image.
type Image struct {
	Alias       string `json:"alias,omitempty" doc:"The image's alias."`
	Fingerprint string `json:"fingerprint,omitempty" doc:"The image's fingerprint, or the start of it."`
	Server      string `json:"server,omitempty" doc:"The URL of an image server. Without one, the image must be in the project."`
	Protocol    string `json:"protocol" default:"simplestreams" enum:"simplestreams,lxd,incus" doc:"The image server's protocol."`
}

// Provision takes one step towards a running instance, and from then on only reports on it.
func (spec LXDMachine) Provision(ctx context.Context, machine *capwasm.Machine) (none capwasm.Instance, _ error) {
	machine.RequeueAfter(checkPeriod)
	isNew := machine.ProviderID == ""
	guest, err := lookUp(ctx, machine, isNew)
	switch {
	case err != nil:
		return none, err
	case !guest.exists() && isNew:
		return none, spec.create(ctx, machine, guest)
	case !guest.exists(): // A second instance would join the cluster under the first one's name.
		return none, capwasm.Wait("InstanceGone", "the instance "+guest.name+" is gone; delete the Machine to get another")
	case !guest.hasRun() && isNew:
		return none, guest.start(ctx)
	}

	// The ID records that the guest has run, and so may have joined, even if it never gets further.
	providerID := "lxd://" + guest.name
	if err := machine.SetProviderID(providerID); err != nil {
		return none, err
	}
	if !guest.isRunning() {
		message := "the instance " + guest.name + " has the status " + guest.Status + "; start it, or delete the Machine"
		return none, capwasm.Poll("InstanceNotRunning", message, retryPeriod)
	}
	addresses := guest.addresses()
	if len(addresses) == 0 {
		return none, capwasm.Poll("WaitingForAddress", "the instance "+guest.name+" has no address", 3*pollPeriod)
	}
	hostname := capwasm.Address{Type: capwasm.Hostname, Address: guest.name}
	return capwasm.Instance{ProviderID: providerID, Addresses: append(addresses, hostname)}, nil
}

// Delete takes one step towards having no instance.
func (LXDMachine) Delete(ctx context.Context, machine *capwasm.Machine) error {
	machine.RequeueAfter(checkPeriod)
	guest, err := lookUp(ctx, machine, true)
	switch {
	case errors.Is(err, capwasm.ErrNotOwner):
		return nil
	case err != nil || !guest.exists():
		return err
	case guest.Status != "Stopped":
		return guest.stop(ctx)
	default:
		return guest.delete(ctx)
	}
}

func (spec LXDMachine) create(ctx context.Context, machine *capwasm.Machine, guest *instance) error {
	bootstrap, err := machine.BootstrapData(ctx)
	if err != nil {
		return err
	}
	if bootstrap.Format == "ignition" || !utf8.Valid(bootstrap.Data) {
		return capwasm.NoRetry("UnsupportedBootstrapData", "the bootstrap data must be text for cloud-init")
	}
	config := map[string]string{}
	if spec.Type == "container" {
		config["security.nesting"] = "true"
	}
	maps.Copy(config, spec.Config)
	if spec.CPUs > 0 {
		config["limits.cpu"] = strconv.Itoa(int(spec.CPUs))
	}
	if spec.Memory != "" {
		config["limits.memory"] = spec.Memory
	}
	config["cloud-init.user-data"] = string(bootstrap.Data)
	config[markKey] = guest.mark

	// The host stores this before it sends the request, so no instance is ever in an unrecorded place.
	if err := machine.SetBackend(guest.server.installation); err != nil {
		return err
	}
	source := struct {
		Type string `json:"type"`
		Image
	}{"image", spec.Image}
	// The name has the image, because Incus does not name one that it lacks.
	name := fmt.Sprintf("create the instance %s from the image %.100s", guest.name, cmp.Or(spec.Image.Alias, spec.Image.Fingerprint))
	return guest.server.change(ctx, capwasm.OperationRequest{Name: name}, "POST", "/1.0/instances?target="+url.QueryEscape(spec.Target), map[string]any{
		"name": guest.name, "type": spec.Type, "source": source, "profiles": spec.Profiles, "config": config, "devices": spec.Devices,
	})
}

// lookUp reads the machine's instance, which may not exist. It fails if the instance is not the
// machine's, or if this installation is not. Before any change, set mustBeIdle.
func lookUp(ctx context.Context, machine *capwasm.Machine, mustBeIdle bool) (*instance, error) {
	mark, err := machine.Mark()
	if err != nil {
		return nil, err
	}
	server, err := connectMachine(ctx, machine)
	if err != nil {
		return nil, err
	}
	guest := &instance{server: server, name: mark.Name, mark: mark.Text}
	// The operations come first: a creation that is still downloading its image has no instance to show.
	if err := server.follow(ctx); err != nil {
		return nil, err
	}
	if mustBeIdle {
		if err := guest.takeOver(ctx); err != nil {
			return nil, err
		}
	}
	if err := guest.read(ctx); err != nil {
		return nil, err
	}
	// A renewed certificate looks like another installation, unless the instance itself runs there.
	if guest.Config[markKey] != mark.Text || !guest.isRunning() {
		if _, err := machine.CheckBackend(server.installation); err != nil || !guest.exists() {
			return guest, err
		}
	}
	// No provider ID is passed, because this provider has never made an instance without a mark.
	if err := machine.CheckOwner("the instance "+guest.name, guest.Config[markKey], ""); err != nil {
		return nil, err
	}
	return guest, machine.SetBackend(server.installation)
}
