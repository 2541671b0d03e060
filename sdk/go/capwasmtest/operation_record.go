package capwasmtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// timing is the key "operations" of a plugin's description.
type timing struct{ PollMs, HoldMs int64 }

var defaultTiming = timing{PollMs: 10_000, HoldMs: 120_000}

func (t timing) check() error {
	const day = 24 * 60 * 60 * 1000
	if t.PollMs < 10 || t.PollMs > day || t.HoldMs < 0 || t.HoldMs > day {
		return errors.New("Operations.Poll must be from 10 ms to a day, and Operations.Hold up to a day")
	}
	return nil
}

// operation is the record in a subject's annotation.
type operation struct {
	Name       string                 `json:"name"`
	State      capwasm.OperationState `json:"state"`
	StartedMs  int64                  `json:"startedMs"`
	Repeatable bool                   `json:"repeatable,omitempty"`
	Job        string                 `json:"job,omitempty"`
	Data       string                 `json:"data,omitempty"`
	Reason     string                 `json:"reason,omitempty"`
	Message    string                 `json:"message,omitempty"`
	FailedMs   int64                  `json:"failedMs,omitempty"`
}

func parseOperation(data []byte) (*operation, error) {
	var parsed operation
	if err := json.Unmarshal(data, &parsed); err != nil {
		return nil, err
	}
	if parsed.StartedMs < 0 {
		return nil, errors.New("it started before 1970")
	}
	return &parsed, checkState(parsed.State)
}

func checkState(state capwasm.OperationState) error {
	states := []capwasm.OperationState{capwasm.OperationUnanswered, capwasm.OperationRunning, capwasm.OperationSucceeded, capwasm.OperationFailed}
	if !slices.Contains(states, state) {
		return fmt.Errorf("the state %q is none of %v", state, states)
	}
	return nil
}

func (o *operation) check() error {
	switch {
	case o.Name == "" || o.State == capwasm.OperationRunning && o.Job == "":
		return refusal(capwasm.CodeInvalid, "an operation needs a name, and a running one the ID of its job")
	case len(o.Name) > 256:
		return refusal(capwasm.CodeInvalid, "the name of the operation is past 256 bytes")
	case len(o.Job) > 512:
		return refusal(capwasm.CodeInvalid, "the ID of the job is past 512 bytes")
	case len(o.Data) > 4096:
		return refusal(capwasm.CodeInvalid, "the data of the operation is past 4096 bytes")
	}
	return nil
}

// hold returns what is left of the hold. A time in the future counts like one in the past.
func (o *operation) hold(timing timing, now time.Time) time.Duration {
	return max(millis(timing.HoldMs)-distance(now, cmp.Or(o.FailedMs, o.StartedMs)), 0)
}

// obstacle returns why the operation cannot be begun again yet, if so, and when to look again.
func (o *operation) obstacle(timing timing, now time.Time) (time.Duration, error) {
	hold := o.hold(timing, now)
	poll := min(max(distance(now, o.StartedMs), millis(timing.PollMs/10)), millis(timing.PollMs))
	switch {
	case o.State == capwasm.OperationRunning:
		return poll, pending("WaitingForJob", "the job to %s is running", o.Name)
	case o.State == capwasm.OperationUnanswered && !o.Repeatable && hold > 0:
		return min(poll, hold), pending("UnknownOutcome", "the request to %s got no answer, and may yet take effect", o.Name)
	case o.State == capwasm.OperationFailed && hold > 0:
		message := "the job to " + o.Name + " has failed"
		if o.Message != "" {
			message = "cannot " + o.Name + ": " + o.Message
		}
		return hold, &host.Error{Code: string(capwasm.CodeFailed), Reason: cmp.Or(o.Reason, "JobFailed"), Message: message}
	}
	return 0, nil
}

func distance(now time.Time, unixMillis int64) time.Duration {
	return millis(now.UnixMilli() - unixMillis).Abs()
}

func millis(count int64) time.Duration { return time.Duration(count) * time.Millisecond }
