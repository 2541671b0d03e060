package capwasm

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Operation is the record of one change in the backend that outlasts a pass or a crash.
//
// A subject has one operation at a time. The host stores it before the request is sent, remembers
// its job, and keeps the plugin from repeating a request that may yet take effect. A pass first
// calls [Pass.FollowOperation], then looks at the backend, and calls [Pass.StartOperation] for
// whatever is still missing. Whoever can edit the subject can forge the record.
type Operation struct {
	// Name says what the operation does, as in "create the VM".
	Name string `json:"name"`
	// State is how far it has got.
	State OperationState `json:"state"`
	// Job is the ID of its job in the backend, if it has one.
	Job string `json:"job,omitempty"`
	// Data is the plugin's own note, such as the ID of what it creates.
	Data string `json:"data,omitempty"`
	// Repeatable says that sending it twice does no harm.
	Repeatable bool `json:"repeatable"`
	// Expired says that it failed or got no answer, and that its hold is over.
	Expired bool `json:"expired"`
	// Reason and Message explain why its job has failed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Started is when it began, and Failed is when its failure was reported.
	Started, Failed time.Time `json:"-"`
}

// OperationState says how far an operation or its job has got.
type OperationState string

const (
	OperationUnanswered OperationState = "unanswered" // the request may have been sent, and may yet take effect
	OperationRunning    OperationState = "running"    // its job has not ended
	OperationSucceeded  OperationState = "succeeded"  // the host forgets it after the pass that learns this
	OperationFailed     OperationState = "failed"     // its job has failed
)

// Err returns the failure of the operation's job, or nil if that has not failed.
func (o *Operation) Err() error {
	if o == nil || o.State != OperationFailed {
		return nil
	}
	return Fail(cmp.Or(o.Reason, "JobFailed"), "cannot %s: %s", o.Name, cmp.Or(o.Message, "its job has failed"))
}

// hostOperation is an operation in the host's format.
type hostOperation struct {
	Operation
	StartedMs int64 `json:"startedMs"`
	FailedMs  int64 `json:"failedMs,omitempty"`
}

// OperationTiming sets the pace of a plugin's operations. A field that is zero has its default.
type OperationTiming struct {
	// Poll is the longest time between two questions about a job. The default is ten seconds.
	Poll time.Duration
	// Hold is how long an operation that failed or got no answer is not started again. The default
	// is two minutes. Make it longer than it can take for the effect of a request to show.
	Hold time.Duration
}

func (t OperationTiming) describe() any {
	return struct {
		Poll int64 `json:"pollMs,omitzero"`
		Hold int64 `json:"holdMs,omitzero"`
	}{t.Poll.Milliseconds(), t.Hold.Milliseconds()}
}

// Job is what the backend says of a job.
type Job struct {
	// State is [OperationUnanswered] if the backend does not know the job.
	State OperationState
	// Reason and Message explain a failure. The default reason is JobFailed. Starting the operation
	// again during the hold fails with them.
	Reason, Message string
}

// LastOperation returns the subject's last operation, however old, or nil. It does not ask the
// backend.
func (*Pass) LastOperation() (*Operation, error) {
	data, err := host.Current().LastOperation()
	if err != nil || data == nil {
		return nil, fromHost(err)
	}
	var last hostOperation
	if err := json.Unmarshal(data, &last); err != nil {
		return nil, err
	}
	last.Started = time.UnixMilli(last.StartedMs)
	if last.FailedMs != 0 {
		last.Failed = time.UnixMilli(last.FailedMs)
	}
	return &last.Operation, nil
}

// FollowOperation returns a wait while the last operation's job is running, and otherwise what
// [Pass.LastOperation] does. It calls ask with the job's ID, and only if there is a running job.
// Call it in every pass before you look at the backend, in a deletion too.
func (p *Pass) FollowOperation(ask func(job string) (Job, error)) (*Operation, error) {
	last, err := p.LastOperation()
	if last == nil || last.State != OperationRunning {
		return last, err
	}
	job, err := ask(last.Job)
	if err != nil {
		return nil, err
	}
	if err := host.Current().ReportJob(string(job.State), job.Reason, withoutQueries(job.Message)); err != nil {
		return nil, fromHost(err)
	}
	return p.LastOperation()
}

// StartOperation starts a job that must not run twice. name says what it does, as in "create the
// VM", and send makes the request and returns the job's ID. The result is a wait for the job or a
// failure, and never nil. See [Pass.SendOperation].
func (p *Pass) StartOperation(ctx context.Context, name string, send func() (job string, err error)) error {
	return p.startJob(ctx, OperationRequest{Name: name}, send)
}

// StartRepeatableOperation works like [Pass.StartOperation], for a job that does no harm if it runs
// twice, such as most deletions.
func (p *Pass) StartRepeatableOperation(ctx context.Context, name string, send func() (job string, err error)) error {
	return p.startJob(ctx, OperationRequest{Name: name, Repeatable: true}, send)
}

func (p *Pass) startJob(ctx context.Context, request OperationRequest, send func() (string, error)) error {
	return p.SendOperation(ctx, request, func() (Accepted, error) {
		job, err := send()
		if err == nil && job == "" {
			err = Fail("InvalidResponse", "the backend has named no job to %s", request.Name)
		}
		return Accepted{Job: job}, err
	})
}

// OperationRequest describes an operation for [Pass.SendOperation].
type OperationRequest struct {
	// Name says what the operation does. It shows on the subject, and tells a retry from a different
	// operation.
	Name string
	// Repeatable declares that sending it twice does no harm. The host then does not save the subject
	// first, and does not hold the operation back after an unknown outcome.
	Repeatable bool
	// Data is up to 4 KiB to store with the operation, for later passes. It must not be secret.
	Data string
	// IsRefusal reports whether an error proves that the request changed nothing, so that it needs no
	// hold. If it is nil, that goes for a request that was not sent, and a 4xx status other than 408.
	IsRefusal func(error) bool
}

// Accepted is the backend's answer to an [OperationRequest].
type Accepted struct {
	// Job is the ID of the job. If it is empty, the operation has already succeeded.
	Job string
	// Data, unless it is empty, replaces that of the request.
	Data string
}

// SendOperation stores the operation with the subject's changes so far, and calls send. It returns
// a wait if the answer has a job, and nil if it has none.
//
// It does not call send while another job is running, or during the hold after an operation of the
// same name failed or got no answer. It then returns that wait or failure.
func (p *Pass) SendOperation(ctx context.Context, request OperationRequest, send func() (Accepted, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.stage(); err != nil {
		return err
	}
	if err := host.Current().BeginOperation(request.Name, request.Repeatable, request.Data); err != nil {
		return fromHost(err)
	}
	accepted, err := send()
	if err == nil {
		return fromHost(host.Current().AcceptOperation(accepted.Job, accepted.Data))
	}
	var refused *bool
	if request.IsRefusal != nil {
		refused = new(request.IsRefusal(err))
	}
	if err := host.Current().AbortOperation(refused); err != nil {
		return fromHost(err)
	}
	return err
}

// CheckOperation returns the wait or the failure that would keep an operation of this name from
// starting. Call it before costly preparations.
func (*Pass) CheckOperation(name string) error { return fromHost(host.Current().CheckOperation(name)) }

// RestoreOperation replaces the subject's operation with one that another controller or release
// has started. It needs a name and a start. Without a state, it is running if it has a job, and
// otherwise unanswered.
func (*Pass) RestoreOperation(operation Operation) error {
	if operation.Started.IsZero() {
		return invalidCall("the operation to %s needs the time at which it started", operation.Name)
	}
	if operation.Job != "" {
		operation.State = cmp.Or(operation.State, OperationRunning)
	}
	operation.State = cmp.Or(operation.State, OperationUnanswered)
	data, err := json.Marshal(hostOperation{operation, operation.Started.UnixMilli(), max(operation.Failed.UnixMilli(), 0)})
	if err != nil {
		return err
	}
	return fromHost(host.Current().RestoreOperation(data))
}

// ForgetOperation forgets the subject's operation, so that it holds nothing back.
func (*Pass) ForgetOperation() error { return fromHost(host.Current().RestoreOperation(nil)) }
