package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

const (
	origin     = "https://lxd.test:8443"
	clusterKey = "default/test"
	machineKey = "default/web"
	mark       = "default/web/5eed"
	plainSpec  = `{"image": {"alias": "node"}}`
)

// world is a fake host with one cluster and one machine, and the server that their Secret names.
type world struct {
	*capwasmtest.Host
	t      *testing.T
	server *fakeServer
}

func newWorld(t *testing.T, machineSpec string) *world {
	w := &world{Host: capwasmtest.New(t, plugin, nil), t: t}
	w.server = &fakeServer{fingerprint: "north", trusted: "capwasm", instances: map[string]*fakeInstance{}}
	serverCertificate, _ := newCertificate(t, "lxd")
	w.ServeTLS(origin, serverCertificate, w.server)
	certificate, key := newCertificate(t, "capwasm")
	w.Management.AddSecret("default/lxd", map[string]string{
		"server": origin + "/\n", "client-crt": certificate, "client-key": key, "server-crt": serverCertificate,
	})
	w.Management.AddCluster("LXDCluster", clusterKey, `{"controlPlaneEndpoint": {"host": "192.0.2.7", "port": 6443}}`)
	w.Management.Patch("Cluster", clusterKey, `{"spec": {"infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "LXDCluster", "name": "test"}}}`)
	w.Management.AddMachine("LXDMachine", machineKey, machineSpec, "#cloud-config\nruncmd: [join]\n")
	w.Management.Patch("LXDMachine", machineKey, `{"metadata": {"annotations": {"capwasm.cluster.x-k8s.io/mark": "`+mark+`"}}}`)
	return w
}

// newProvisionedWorld returns a world whose machine is ready, and whose server has forgotten how
// that came about.
func newProvisionedWorld(t *testing.T) *world {
	w := newWorld(t, plainSpec)
	w.expectJobs("create", "start")
	w.expect("WaitingForAddress")
	w.instance().network = object{"eth0": nic("veth1", "192.0.2.100/24")}
	w.expect("")
	w.server.passTime()
	w.server.changes = nil
	return w
}

func newCertificate(t *testing.T, name string) (certificatePEM, keyPEM string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

// expect runs a pass of the machine for each reason, and checks that it ends with that reason. An
// empty reason means that the pass must be done. It returns the last result.
func (w *world) expect(reasons ...string) (result capwasmtest.Result) {
	w.t.Helper()
	for _, reason := range reasons {
		if result = w.Reconcile("LXDMachine", machineKey); result.Reason != reason || result.Done != (reason == "") {
			w.t.Fatalf("want the reason %q, got %+v", reason, result)
		}
	}
	return result
}

// expectJobs runs a pass of the machine for each verb, and checks that it waits for a job to do that.
func (w *world) expectJobs(verbs ...string) {
	w.t.Helper()
	for _, verb := range verbs {
		w.expectWait("WaitingForJob", "the job to "+verb+" ")
	}
}

// expectWait checks that the machine's next pass shows this, and asks for another pass.
func (w *world) expectWait(reason, message string) {
	w.t.Helper()
	if result := w.expect(reason); !result.Waiting || result.Delay == 0 || !strings.Contains(result.Message, message) {
		w.t.Fatalf("want a poll that says %q, got %+v", message, result)
	}
}

func (w *world) expectChanges(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.server.changes, want) {
		w.t.Errorf("the server has begun %q, want %q", w.server.changes, want)
	}
}

func (w *world) expectField(path, want string) {
	w.t.Helper()
	if got := w.Management.Field("LXDMachine", machineKey, path); got != want {
		w.t.Errorf("%s is %s, want %s", path, got, want)
	}
}

// instance returns the server's only instance.
func (w *world) instance() (only *fakeInstance) {
	w.t.Helper()
	if len(w.server.instances) != 1 {
		w.t.Fatalf("want one instance, got %v", w.server.instances)
	}
	for _, only = range w.server.instances {
	}
	return only
}

// setSecret sets a key of the credentials, or removes it if value is empty.
func (w *world) setSecret(key, value string) {
	var data []byte
	if value != "" {
		data = []byte(value)
	}
	patch, _ := json.Marshal(object{"data": object{key: data}})
	w.Management.Patch(capwasm.SecretKind.Name, "default/lxd", string(patch))
}

func (w *world) deleteMachine() { w.Management.Delete("LXDMachine", machineKey) }
