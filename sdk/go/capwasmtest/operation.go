package capwasmtest

import (
	"cmp"
	"net/http"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

const operationAnnotation = "capwasm.cluster.x-k8s.io/operation"

// operationState is what one pass has done with its subject's operation.
type operationState struct {
	// begun is set from BeginOperation until it is accepted or aborted.
	begun *operation
	// mayHaveActed and wasLastServed are about the HTTP requests since then. Some backends change
	// things on a GET, so a last one that succeeded may be the change.
	mayHaveActed, wasLastServed bool
	hasSeenSuccess, wasUsed     bool
}

// noteRequest takes note of a request that was sent. Its status is zero if it got no answer.
func (s *operationState) noteRequest(isReadOnly bool, status int) {
	isRefused := status/100 == 4 && status != http.StatusRequestTimeout
	s.wasLastServed = status != 0 && status < 400
	s.mayHaveActed = s.mayHaveActed || !(isRefused || isReadOnly && s.wasLastServed)
}

func (p *pass) lastOperation() (*operation, error) {
	p.operation.wasUsed = true
	text, ok := p.stagedAnnotation(operationAnnotation)
	if !ok {
		return nil, nil
	}
	last, err := parseOperation([]byte(text))
	if err != nil {
		return nil, refusal(capwasm.CodeInvalid, "the annotation %s is damaged: %v", operationAnnotation, err)
	}
	return last, nil
}

func (p *pass) stageOperation(record *operation) error {
	var text any
	if record != nil {
		text = string(encode(p.t, record))
	} else if _, ok := p.stagedAnnotation(operationAnnotation); !ok {
		return nil
	}
	return p.stage(encode(p.t, annotation(operationAnnotation, text)))
}

// checkFree returns the error if last keeps an operation of this name from beginning, and then
// arranges the next pass.
func (p *pass) checkFree(last *operation, name string) error {
	if last == nil || last.State != capwasm.OperationRunning && last.Name != name {
		return nil
	}
	delay, err := last.obstacle(p.timing, p.Now())
	if err != nil {
		p.requeueWithin(delay)
	}
	return err
}

// stageAndWait stages the operation, and returns the wait for its job if that is running.
func (p *pass) stageAndWait(record *operation) error {
	if err := p.stageOperation(record); err != nil {
		return err
	}
	return p.checkFree(record, "")
}

func (p *pass) LastOperation() ([]byte, error) {
	defer p.lock()()
	last, err := p.lastOperation()
	if last == nil {
		return nil, err
	}
	isSuccess := last.State == capwasm.OperationSucceeded
	p.operation.hasSeenSuccess = p.operation.hasSeenSuccess || isSuccess
	_, obstacle := last.obstacle(p.timing, p.Now())
	return encode(p.t, struct {
		*operation
		Expired bool `json:"expired"`
	}{last, obstacle == nil && !isSuccess}), nil
}

func (p *pass) CheckOperation(name string) error {
	defer p.lock()()
	last, err := p.lastOperation()
	return cmp.Or(err, p.checkFree(last, name))
}

func (p *pass) BeginOperation(name string, repeatable bool, data string) error {
	defer p.lock()()
	last, err := p.lastOperation()
	begun := &operation{Name: name, State: capwasm.OperationUnanswered, StartedMs: p.Now().UnixMilli(), Repeatable: repeatable, Data: data}
	if err := cmp.Or(err, p.checkFree(last, name), begun.check()); err != nil {
		return err
	}
	p.operation = operationState{begun: begun, wasUsed: true}
	if repeatable {
		return p.stageOperation(nil)
	}
	if err := p.stageOperation(begun); err != nil {
		return err
	}
	if err := p.save(); err != nil {
		// The plugin will not send the request, so the operation must not be written later.
		return cmp.Or(p.stageOperation(last), err)
	}
	return nil
}

func (p *pass) takeBegun() (*operation, error) {
	begun := p.operation.begun
	if p.operation.begun = nil; begun == nil {
		return nil, refusal(capwasm.CodeInvalid, "this pass has not begun an operation")
	}
	return begun, nil
}

func (p *pass) AcceptOperation(job, data string) error {
	defer p.lock()()
	begun, err := p.takeBegun()
	if err != nil {
		return err
	}
	begun.State, begun.Job, begun.Data = capwasm.OperationRunning, job, cmp.Or(data, begun.Data)
	if job == "" {
		begun.State = capwasm.OperationSucceeded
	}
	if err := begun.check(); err != nil {
		return err
	}
	return p.stageAndWait(begun)
}

func (p *pass) AbortOperation(refused *bool) error {
	defer p.lock()()
	if refused == nil {
		refused = new(!p.operation.mayHaveActed && !p.operation.wasLastServed)
	}
	if _, err := p.takeBegun(); err != nil {
		return err
	}
	last, err := p.lastOperation()
	if err != nil || last == nil || *refused {
		return cmp.Or(err, p.stageOperation(nil))
	}
	last.FailedMs = p.Now().UnixMilli()
	return p.stageOperation(last)
}

func (p *pass) ReportJob(state, reason, message string) error {
	defer p.lock()()
	last, err := p.lastOperation()
	if last == nil || last.State != capwasm.OperationRunning {
		return cmp.Or(err, refusal(capwasm.CodeInvalid, "no job is running"))
	}
	last.State = capwasm.OperationState(state)
	if err := checkState(last.State); err != nil {
		return refusal(capwasm.CodeInvalid, "the state of the job: %v", err)
	}
	if last.State == capwasm.OperationFailed {
		last.FailedMs, last.Message = p.Now().UnixMilli(), message
		if reason != "" || message != "" {
			last.Reason = cmp.Or(reason, "JobFailed")
		}
	}
	return p.stageAndWait(last)
}

func (p *pass) RestoreOperation(data []byte) error {
	defer p.lock()()
	p.operation.wasUsed, p.operation.hasSeenSuccess = true, false
	if data == nil {
		return cmp.Or(p.checkWritable(), p.stageOperation(nil))
	}
	restored, err := parseOperation(data)
	if err != nil {
		return refusal(capwasm.CodeInvalid, "the operation is invalid: %v", err)
	}
	if err := restored.check(); err != nil {
		return err
	}
	return p.stageOperation(restored)
}

// finishOperation forgets an operation that no longer matters after the plugin has returned. If a
// deletion is done and its operation is not, the outcome becomes the wait for it.
func (p *pass) finishOperation(outcome *host.Outcome) {
	isOwn := p.operation.wasUsed || p.controller.Finalizer != "" || p.controller.Role != capwasm.RolePlain
	last, _ := p.lastOperation()
	if last == nil || !isOwn || p.phase == host.Paused || p.controller.ReadOnly {
		return
	}
	isDone, isDeleting := outcome.Ending == host.Done, p.phase == host.Deleting
	isUnfinished := last.State == capwasm.OperationRunning
	if isDeleting {
		mayTakeEffect := isUnfinished || last.State == capwasm.OperationUnanswered
		isUnfinished = mayTakeEffect && !last.Repeatable && last.hold(p.timing, p.Now()) > 0
	}
	switch {
	case isDone && isUnfinished:
		if wait := p.checkFree(last, last.Name).(*host.Error); isDeleting {
			*outcome = host.Outcome{Ending: host.Waiting, Reason: wait.Reason, Message: wait.Message}
		}
	case isDone || p.operation.hasSeenSuccess && last.State == capwasm.OperationSucceeded:
		p.staged = append(p.staged, annotation(operationAnnotation, nil))
	}
}
