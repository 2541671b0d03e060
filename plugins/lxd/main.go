// A Cluster API provider for LXD and Incus, whose REST APIs agree in all that it uses.
package main

import (
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

const (
	// pollPeriod is well under the five seconds for which the server remembers how an operation ended.
	pollPeriod = time.Second
	// holdPeriod is how long a failed operation, or a creation without an answer, is not begun again.
	// It equals the timeout of a request.
	holdPeriod = 30 * time.Second
	// retryPeriod is the time until a refused request is sent again, or a stopped instance is looked at.
	retryPeriod = 10 * time.Second
	// checkPeriod is the longest that a stopped instance or an outage goes unnoticed.
	checkPeriod = time.Minute
)

func plugin(struct{}) (*capwasm.Plugin, error) {
	return &capwasm.Plugin{
		Name:        "lxd",
		Version:     "0.1.0",
		Controllers: []*capwasm.Controller{capwasm.ClusterController[LXDCluster](), capwasm.MachineController[LXDMachine]()},
		Operations:  capwasm.OperationTiming{Poll: pollPeriod, Hold: holdPeriod},
		Permissions: capwasm.Permissions{Management: []capwasm.Rule{capwasm.SecretKind.Rule(capwasm.VerbGet)}},
	}, nil
}

func init() { capwasm.Register(plugin) }
func main() {}
