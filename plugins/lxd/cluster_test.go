package main

import (
	"strings"
	"testing"
)

func TestCredentialsThatDoNotWorkAreAnOutageThatNamesItsCause(t *testing.T) {
	otherCertificate, _ := newCertificate(t, "other")
	for _, test := range []struct {
		reason, message string
		spoil           func(*world)
	}{
		{"CertificateNotTrusted", "lxc config trust add", func(w *world) { w.server.trusted = "other" }},
		{"Unreachable", "pin", func(w *world) { w.setSecret("server-crt", otherCertificate) }},
		{"Refused", "key project of the Secret lxd: Project not found", func(w *world) { w.setSecret("project", "absent") }},
		{"InvalidSecret", "key client-key", func(w *world) { w.setSecret("client-key", "") }},
		{"InvalidSecret", "such as https://", func(w *world) { w.setSecret("server", "lxd.test:8443") }},
		{"SecretNotFound", "absent", func(w *world) { w.Management.Patch("LXDCluster", clusterKey, `{"spec": {"secretName": "absent"}}`) }},
	} {
		w := newProvisionedWorld(t)
		test.spoil(w)
		w.deleteMachine()
		for kind, key := range map[string]string{"LXDCluster": clusterKey, "LXDMachine": machineKey} {
			result := w.Reconcile(kind, key)
			if result.Reason != test.reason || !strings.Contains(result.Message, test.message) || !result.BackendUnavailable {
				t.Errorf("want the outage %s of the %s to say %q, got %+v", test.reason, kind, test.message, result)
			}
		}
	}
}

func TestAClusterOutlivesItsMachines(t *testing.T) {
	w := newProvisionedWorld(t)
	if result := w.Reconcile("LXDCluster", clusterKey); !result.Done {
		t.Fatalf("the cluster is not provisioned: %+v", result)
	}
	w.Management.Delete("LXDCluster", clusterKey)
	if result := w.Reconcile("LXDCluster", clusterKey); result.Reason != "WaitingForMachines" {
		t.Fatalf("the cluster does not wait: %+v", result)
	}
	w.deleteMachine()
	w.expectJobs("stop", "delete")
	w.expect("")
	if result := w.Reconcile("LXDCluster", clusterKey); !result.Done {
		t.Errorf("the cluster still waits: %+v", result)
	}
}
