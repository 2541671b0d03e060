package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

func TestAMachineGetsAMarkedContainerThatIsDeletedWithIt(t *testing.T) {
	w := newProvisionedWorld(t)
	made := w.instance()
	want := map[string]string{markKey: mark, "security.nesting": "true", "cloud-init.user-data": "#cloud-config\nruncmd: [join]\n"}
	if !maps.Equal(made.Config, want) || made.Type != "container" || made.Profiles != nil {
		t.Errorf("the instance was made from %+v", made.creation)
	}
	w.expectField("spec.providerID", `"lxd://`+made.Name+`"`)
	w.expectField("status.addresses", `[{"address":"192.0.2.100","type":"InternalIP"},{"address":"`+made.Name+`","type":"Hostname"}]`)

	w.deleteMachine()
	w.expectJobs("stop", "delete")
	w.expect("")
	if len(w.server.instances) != 0 {
		t.Errorf("%v is left", w.server.instances)
	}
}

func TestTheSpecShapesTheInstanceButCannotReplaceItsMarkOrItsBootstrapData(t *testing.T) {
	w := newWorld(t, `{
		"image": {"alias": "24.04", "server": "https://images.test"}, "type": "virtual-machine", "profiles": ["a", "b"],
		"cpus": 4, "memory": "8GiB", "devices": {"root": {"type": "disk", "size": "40GiB"}},
		"config": {"user.team": "a&b", "user.capwasm.mark": "forged", "cloud-init.user-data": "forged"}}`)
	w.setSecret("project", "team")
	w.expectJobs("create")

	want := creation{Name: w.instance().Name}
	err := json.Unmarshal([]byte(`{
		"source": {"type": "image", "alias": "24.04", "server": "https://images.test", "protocol": "simplestreams"},
		"type": "virtual-machine", "profiles": ["a", "b"], "devices": {"root": {"type": "disk", "size": "40GiB"}},
		"config": {"limits.cpu": "4", "limits.memory": "8GiB", "user.team": "a&b", "user.capwasm.mark": "`+mark+`",
			"cloud-init.user-data": "#cloud-config\nruncmd: [join]\n"}}`), &want)
	if made := w.server.instances["team/"+want.Name]; err != nil || made == nil || !reflect.DeepEqual(made.creation, want) {
		t.Errorf("the project has %+v, want %+v (%v)", made, want, err)
	}
}

func TestOnlyTheMachinesOwnAddressesAreReported(t *testing.T) {
	for name, test := range map[string]struct {
		network object
		want    []string
	}{
		"a node with kube-vip and a CNI": {object{
			"eth0": nic("veth1", "192.0.2.7/32", "192.0.2.100/24", "2001:db8::5/64", "2001:db8::7/128", "fe80::1/64"),
			"cni0": nic("", "10.244.0.1/24"),
		}, []string{"192.0.2.100", "2001:db8::5"}},
		"a routed NIC": {object{"eth0": nic("veth1", "192.0.2.100/32"), "flannel.1": nic("", "10.244.0.0/32")}, []string{"192.0.2.100"}},
	} {
		w := newProvisionedWorld(t)
		w.instance().network = test.network
		w.expect("")
		var addresses []capwasm.Address
		json.Unmarshal([]byte(w.Management.Field("LXDMachine", machineKey, "status.addresses")), &addresses)
		var got []string
		for _, it := range addresses {
			got = append(got, it.Address)
		}
		if !slices.Equal(got, append(test.want, w.instance().Name)) {
			t.Errorf("%s has %v, want %v and its name", name, got, test.want)
		}
	}
}

func TestAnOperationWhoseReplyIsLostIsAwaitedAndNotRepeated(t *testing.T) {
	for _, namesEntities := range []bool{false, true} {
		w := newWorld(t, plainSpec)
		w.server.namesEntities = namesEntities
		loseReply := func(method string) {
			t.Helper()
			w.FailNext(method, capwasm.CodeUnknownOutcome)
			w.expect("UnknownOutcome", "WaitingForJob")
			w.server.passTime()
		}
		loseReply("POST")
		loseReply("PUT")
		w.deleteMachine()
		loseReply("PUT")
		loseReply("DELETE")
		w.expect("")
		w.expectChanges("Creating instance", "Starting instance", "Stopping instance", "Deleting instance")
	}
}

func TestADeletionWaitsForACreationThatHasNoInstanceYetHoweverLongItTakes(t *testing.T) {
	for name, begin := range map[string]func(*world){
		"answered": func(w *world) { w.expectJobs("create") },
		"unanswered": func(w *world) {
			w.FailNext("POST", capwasm.CodeUnknownOutcome)
			w.expect("UnknownOutcome")
		},
		"unrecorded": func(w *world) {
			w.expectJobs("create")
			w.Management.Patch("LXDMachine", machineKey, `{"metadata": {"annotations": {"capwasm.cluster.x-k8s.io/operation": null}}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, plainSpec)
			w.server.isSlow = true
			w.server.isDownloading = true
			begin(w)
			w.deleteMachine()
			w.Now = w.Now.Add(time.Hour)
			w.expect("WaitingForJob", "WaitingForJob")

			w.server.passTime()
			w.server.isSlow = false
			w.expectJobs("delete")
			w.expect("")
			w.expectChanges("Creating instance", "Deleting instance")
		})
	}
}

func TestNeitherAShellNorAnotherInstancesOperationHoldsUpADeletion(t *testing.T) {
	w := newProvisionedWorld(t)
	w.server.begin("default", w.instance().Name, "Executing command", nil).class = "websocket"
	w.server.begin("default", w.instance().Name+"-copy", "Creating instance", nil)
	w.deleteMachine()
	w.expectJobs("stop", "delete")
	w.expect("")
}

func TestAFailedOperationShowsItsErrorAndIsTriedAgainEvenIfTheServerStillListsIt(t *testing.T) {
	for _, isSlow := range []bool{false, true} {
		w := newWorld(t, plainSpec)
		failOnce := func(description, verb string) {
			t.Helper()
			w.server.failures = map[string]string{description: "No space left"}
			w.server.isSlow = isSlow
			w.expectJobs(verb)
			w.server.passTime()
			failed := w.expect("OperationFailed", "OperationFailed")
			if failed.Delay != holdPeriod || !strings.Contains(failed.Message, "No space left") {
				t.Fatalf("want the server's error until the hold is over, got %+v", failed)
			}
			w.server.failures = nil
			w.server.isSlow = false
			w.Now = w.Now.Add(holdPeriod)
			w.expectJobs(verb)
		}
		failOnce("Creating instance", "create")
		failOnce("Starting instance", "start")
		w.deleteMachine()
		failOnce("Stopping instance", "stop")
		failOnce("Deleting instance", "delete")
		w.expect("")
	}
}

func TestAFailedOperationDoesNotHoldUpADeletion(t *testing.T) {
	w := newWorld(t, plainSpec)
	w.server.failures = map[string]string{"Starting instance": "No space left"}
	w.expectJobs("create", "start")
	w.expect("OperationFailed")
	w.deleteMachine()
	w.expectJobs("delete")
	w.expect("")
}

func TestAnOperationThatTheServerHasForgottenIsJudgedByItsInstance(t *testing.T) {
	for failure, next := range map[string]string{"": "start", "No space left": "create"} {
		w := newWorld(t, plainSpec)
		w.server.isSlow = true
		w.server.failures = map[string]string{"Creating instance": failure}
		w.expectJobs("create")
		w.server.passTime()
		w.server.passTime()
		if failure != "" {
			w.expect("UnknownOutcome")
			w.Now = w.Now.Add(holdPeriod)
		}
		w.expectJobs(next)
	}
}

func TestARefusedCreationSaysWhyAndHasRecordedTheBackendBeforehand(t *testing.T) {
	for spec, message := range map[string]string{
		`{"image": {"alias": "absent"}}`:                       "from the image absent: Image alias not found",
		`{"image": {"alias": "node"}, "target": "a&target="}`:  "Target only allowed when clustered",
		`{"image": {"alias": "node"}, "config": {"cpu": "1"}}`: "Unknown configuration key: cpu",
	} {
		w := newWorld(t, spec)
		if strings.Contains(spec, "config") { // The server begins this one, and then fails it.
			w.expectJobs("create")
		}
		if result := w.expect("OperationFailed"); result.Delay == 0 || !strings.Contains(result.Message, message) {
			t.Fatalf("want a retry that says %q, got %+v", message, result)
		}
		w.setSecret("project", "team")
		w.deleteMachine()
		w.expect("WrongBackend")
		w.setSecret("project", "default")
		w.server.passTime()
		w.expect("")
	}
}

func TestBootstrapDataThatIsNotTextForCloudInitIsRefused(t *testing.T) {
	for _, data := range []map[string][]byte{{"format": []byte("ignition")}, {"value": []byte("\x1f\x8b")}} {
		w := newWorld(t, plainSpec)
		patch, _ := json.Marshal(object{"data": data})
		w.Management.Patch("Secret", machineKey+"-bootstrap", string(patch))
		w.expect("UnsupportedBootstrapData")
		w.expectChanges()
	}
}

func TestAStoppedOrMissingInstanceIsOnlyReported(t *testing.T) {
	w := newProvisionedWorld(t)
	w.instance().status = "Frozen"
	w.expectWait("InstanceNotRunning", "Frozen")
	w.instance().status = "Ready"
	w.expect("")
	w.instance().halt()
	w.expectWait("InstanceNotRunning", "Stopped")
	clear(w.server.instances)
	w.expectWait("InstanceGone", "delete the Machine")
	w.deleteMachine()
	w.expect("")
	w.expectChanges()
}

func TestAnInstanceThatHasRunIsNotStartedOrMadeAgainEvenBeforeItsMachineIsReady(t *testing.T) {
	w := newWorld(t, plainSpec)
	w.expectJobs("create", "start")
	w.instance().halt()
	w.expect("InstanceNotRunning")
	clear(w.server.instances)
	w.expect("InstanceGone")
	w.expectChanges("Creating instance", "Starting instance")
}

func TestAnInstanceOfTheSameNameWithoutTheMarkIsLeftAlone(t *testing.T) {
	for _, other := range []string{"", "other/web/5eed"} {
		w := newProvisionedWorld(t)
		w.instance().Config[markKey] = other
		w.expect("NotOwner")
		w.deleteMachine()
		w.expect("")
		w.expectChanges()
	}
}

func TestAgainstAnotherInstallationNothingIsGoneOrDestroyed(t *testing.T) {
	for name, change := range map[string]func(*world){
		"another project": func(w *world) { w.setSecret("project", "team") },
		"another server": func(w *world) {
			w.server.fingerprint = "south"
			clear(w.server.instances)
		},
		"a server with a stopped copy": func(w *world) {
			w.server.fingerprint = "south"
			w.instance().halt()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newProvisionedWorld(t)
			change(w)
			w.expect("WrongBackend")
			w.deleteMachine()
			w.expect("WrongBackend")
			w.expectChanges()
		})
	}
}

func TestTheInstallationIsRecordedWhileTheInstanceIsBeingMade(t *testing.T) {
	w := newWorld(t, plainSpec)
	w.FailNext("POST", capwasm.CodeUnknownOutcome)
	w.expect("UnknownOutcome")
	w.setSecret("project", "team")
	w.expect("WrongBackend")
}

func TestARunningInstanceVouchesForARenewedServerCertificate(t *testing.T) {
	w := newProvisionedWorld(t)
	w.server.fingerprint = "renewed"
	w.expect("")
	w.instance().halt()
	w.expect("InstanceNotRunning")
}

func TestAProxysNotFoundDoesNotMeanThatTheInstanceIsGone(t *testing.T) {
	w := newProvisionedWorld(t)
	certificate, _ := newCertificate(t, "proxy")
	w.setSecret("server-crt", certificate)
	w.ServeTLS(origin, certificate, http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		if instancePath.MatchString(request.URL.Path) {
			http.NotFound(writer, request)
		} else {
			w.server.ServeHTTP(writer, request)
		}
	}))
	w.deleteMachine()
	if result := w.expect("InvalidResponse"); !result.BackendUnavailable {
		t.Errorf("want an outage, got %+v", result)
	}
}
