package capwasm_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

const operationField = `metadata.annotations.capwasm\.cluster\.x-k8s\.io/operation`

// jobs is a backend with jobs, and a controller that starts one until it has seen one succeed.
type jobs struct {
	*capwasmtest.Host
	t       *testing.T
	request capwasm.OperationRequest
	// status answers a request for a job, and job is what the backend says of one.
	status int
	job    capwasm.Job
	sent   int
}

func newJobs(t *testing.T) *jobs {
	j := &jobs{t: t, request: capwasm.OperationRequest{Name: "build it"}, status: http.StatusAccepted, job: capwasm.Job{State: capwasm.OperationRunning}}
	follow := func(pass *capwasm.Pass) (*capwasm.Operation, error) {
		return pass.FollowOperation(func(id string) (capwasm.Job, error) {
			equal(t, id, "job-1")
			return j.job, nil
		})
	}
	controller := capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{
		Reconcile: func(ctx context.Context, pass *capwasm.Pass, rack *Rack) error {
			if last, err := follow(pass); err != nil || last != nil && last.State == capwasm.OperationSucceeded {
				return err
			}
			rack.Spec.Note = "building"
			return pass.SendOperation(ctx, j.request, func() (capwasm.Accepted, error) {
				response, err := http.Post(cloud, "", nil)
				if err != nil {
					return capwasm.Accepted{}, err
				}
				return capwasm.Accepted{Job: "job-1"}, capwasm.DecodeResponse(response, nil)
			})
		},
		Delete: func(_ context.Context, pass *capwasm.Pass, _ *Rack) error {
			_, err := follow(pass)
			return err
		},
	})
	controller.Finalizer = rackKind.Finalizer()
	j.Host = load(t, capwasm.Plugin{Controllers: []*capwasm.Controller{controller}, Operations: capwasm.OperationTiming{Hold: time.Minute}})
	j.Management.Add(rackKind, subject, `{}`)
	j.Serve(cloud, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		j.sent++
		w.WriteHeader(j.status)
	}))
	return j
}

// expect runs a pass, and checks its reason and how many requests the backend has had in all.
func (j *jobs) expect(reason string, sent int) capwasmtest.Result {
	j.t.Helper()
	result := j.Reconcile("Rack", subject)
	equal(j.t, []any{result.Reason, j.sent}, []any{reason, sent})
	return result
}

func TestAJobIsPolledLessOftenAsItAgesAndIsThenForgotten(t *testing.T) {
	j := newJobs(t)
	started := j.expect("WaitingForJob", 1)
	equal(t, []any{started.Waiting, started.Delay, started.Message}, []any{true, time.Second, "the job to build it is running"})
	j.Now = j.Now.Add(time.Hour)
	equal(t, j.expect("WaitingForJob", 1).Delay, 10*time.Second)
	j.job.State = capwasm.OperationSucceeded
	j.expect("", 1)
	equal(t, j.Management.Field("Rack", subject, operationField), "null")
}

func TestAnOperationAndTheEditsBeforeItAreStoredBeforeItsRequest(t *testing.T) {
	j := newJobs(t)
	j.Serve(cloud, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		j.sent++
		mentions(t, j.Management.Field("Rack", subject, operationField), "unanswered")
		equal(t, j.Management.Field("Rack", subject, "spec.note"), `"building"`)
	}))
	j.FailNext("save", capwasm.CodeNotSent)
	j.expect("Unreachable", 0)
	j.expect("WaitingForJob", 1)
}

func TestOnlyARequestThatMayHaveTakenEffectIsHeldBack(t *testing.T) {
	always, never := func(error) bool { return true }, func(error) bool { return false }
	for name, c := range map[string]struct {
		prepare func(*jobs)
		isHeld  bool
	}{
		"a lost reply":      {func(j *jobs) { j.FailNext("POST", capwasm.CodeUnknownOutcome) }, true},
		"no connection":     {func(j *jobs) { j.FailNext("POST", capwasm.CodeNotSent) }, false},
		"a 404":             {func(j *jobs) { j.status = 404 }, false},
		"a 408":             {func(j *jobs) { j.status = 408 }, true},
		"a 500":             {func(j *jobs) { j.status = 500 }, true},
		"a refusing 500":    {func(j *jobs) { j.status, j.request.IsRefusal = 500, always }, false},
		"an uncertain 404":  {func(j *jobs) { j.status, j.request.IsRefusal = 404, never }, true},
		"a repeatable step": {func(j *jobs) { j.status, j.request.Repeatable = 500, true }, false},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJobs(t)
			c.prepare(j)
			equal(t, j.Reconcile("Rack", subject).Failed, true)
			j.status, j.sent = http.StatusAccepted, 0
			if c.isHeld {
				equal(t, j.expect("UnknownOutcome", 0).Waiting, true)
				j.Now = j.Now.Add(time.Minute)
			}
			j.expect("WaitingForJob", 1)
		})
	}
}

func TestAFailedJobShowsUntilItsHoldIsOverAndHoldsNoOtherOperation(t *testing.T) {
	j := newJobs(t)
	j.expect("WaitingForJob", 1)
	j.job = capwasm.Job{State: capwasm.OperationFailed, Reason: "DiskFull", Message: "no space"}
	failed := j.expect("DiskFull", 1)
	equal(t, []any{failed.Failed, failed.Retry, failed.Delay, failed.Message}, []any{true, false, time.Minute, "cannot build it: no space"})
	j.Now = j.Now.Add(time.Minute)
	j.expect("WaitingForJob", 2)
	j.request.Name = "paint it"
	j.expect("WaitingForJob", 3)
}

func TestADeletionWaitsOutAJobThatTheBackendDoesNotKnow(t *testing.T) {
	j := newJobs(t)
	j.expect("WaitingForJob", 1)
	j.Management.Delete("Rack", subject)
	j.job.State = capwasm.OperationUnanswered
	equal(t, j.expect("UnknownOutcome", 1).Delay, time.Second)
	j.Now = j.Now.Add(time.Minute)
	j.expect("", 1)
	equal(t, j.Management.Has("Rack", subject), false)
}

func TestARestoredOperationReadsBackAndHoldsUntilItIsForgotten(t *testing.T) {
	finish(t, withRack(t, `{}`, func(_ context.Context, pass *capwasm.Pass, _ *Rack) error {
		now := time.UnixMilli(pass.Now().UnixMilli())
		old := capwasm.Operation{Name: "build it", State: capwasm.OperationFailed, Data: "d", Message: "no space", Started: now.Add(-time.Hour), Failed: now}
		equal(t, pass.RestoreOperation(old), nil)
		last := must(pass.LastOperation())
		equal(t, *last, old)
		equal(t, pass.CheckOperation("build it").Error(), last.Err().Error())
		equal(t, pass.CheckOperation("paint it"), nil)

		equal(t, pass.RestoreOperation(capwasm.Operation{Name: "build it", Started: old.Started}), nil)
		equal(t, must(pass.LastOperation()).Expired, true)
		equal(t, pass.ForgetOperation(), nil)
		equal(t, must(pass.LastOperation()), nil)
		return nil
	}))
}

func TestAMalformedOperationIsRefusedWithItsCause(t *testing.T) {
	finish(t, withRack(t, `{}`, func(ctx context.Context, pass *capwasm.Pass, _ *Rack) error {
		start := func(name, job string) error {
			return pass.StartRepeatableOperation(ctx, name, func() (string, error) { return job, nil })
		}
		mentions(t, start("", "1").Error(), "needs a name")
		mentions(t, start(strings.Repeat("x", 257), "1").Error(), "past 256 bytes")
		mentions(t, start("build it", strings.Repeat("x", 513)).Error(), "past 512 bytes")
		mentions(t, start("build it", "").Error(), "named no job")
		mentions(t, pass.RestoreOperation(capwasm.Operation{Name: "build it"}).Error(), "the time at which it started")
		equal(t, errors.As(start("build it", "1"), new(*capwasm.Waiting)), true)
		_, err := pass.FollowOperation(func(string) (capwasm.Job, error) { return capwasm.Job{}, nil })
		mentions(t, err.Error(), "the state of the job")
		return nil
	}))
}
