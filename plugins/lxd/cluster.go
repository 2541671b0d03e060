package main

import (
	"context"

	"capwasm.cluster.x-k8s.io/capwasm"
)

// LXDCluster holds the credentials that a cluster's machines use. It creates nothing.
type LXDCluster struct {
	_          struct{} `doc:"The LXD or Incus server that runs a cluster's machines."`
	SecretName string   `json:"secretName" default:"lxd" minLength:"1" doc:"A Secret in this namespace with the keys server, client-crt and client-key, and optionally server-crt and project."`
}

type clusterObject struct {
	capwasm.Object
	Spec LXDCluster `json:"spec"`
}

const apiVersion = "infrastructure.cluster.x-k8s.io/v1alpha1"

var (
	clusters = capwasm.NewClient[*clusterObject](capwasm.KindOf(apiVersion, "LXDCluster")).Fields("spec.secretName")
	machines = capwasm.NewClient[*capwasm.Unstructured](capwasm.KindOf(apiVersion, "LXDMachine")).Fields("metadata.name")
)

// Provision only checks the credentials, so that no machine begins before they work.
func (spec LXDCluster) Provision(ctx context.Context, cluster *capwasm.Cluster) (capwasm.Infrastructure, error) {
	cluster.RequeueAfter(checkPeriod)
	_, err := connect(ctx, cluster.Pass, spec.SecretName)
	return capwasm.Infrastructure{Endpoint: cluster.Endpoint}, err
}

// Delete waits for the machines, which find their credentials through this object.
func (LXDCluster) Delete(ctx context.Context, cluster *capwasm.Cluster) error {
	remaining, err := machines.WhereLabel(capwasm.ClusterNameLabel, capwasm.In, cluster.ClusterName()).Limit(1).List(ctx)
	if err != nil || len(remaining) == 0 {
		return err
	}
	return capwasm.Wait("WaitingForMachines", "the LXDMachine "+remaining[0].Name+" still needs these credentials")
}

// connectMachine connects with the credentials of the machine's cluster.
func connectMachine(ctx context.Context, machine *capwasm.Machine) (*client, error) {
	owner, err := machine.OwnerCluster(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := clusters.Get(ctx, owner.Spec.InfrastructureRef.Name)
	if err != nil {
		return nil, err
	}
	return connect(ctx, machine.Pass, cluster.Spec.SecretName)
}
