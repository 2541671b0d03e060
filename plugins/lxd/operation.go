package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
)

// operationFailed is the reason for a change that the server has refused or could not finish.
const operationFailed = "OperationFailed"

// operation is what the server says about a job.
type operation struct {
	ID, Class, Description, Err string
	StatusCode                  int `json:"status_code"`
	// One of these two names the instance, depending on the server's version.
	Resources struct{ Instances []string }
	Metadata  struct {
		EntityURL string `json:"entity_url"`
	}
}

func operationPath(id string) string { return "/1.0/operations/" + url.PathEscape(id) }

// change begins an operation. It returns a wait or a failure, so that a later pass looks at what
// has come of it.
func (c *client) change(ctx context.Context, request capwasm.OperationRequest, method, path string, body any) error {
	var begun operation
	request.IsRefusal = changedNothing
	result := c.pass.SendOperation(ctx, request, func() (capwasm.Accepted, error) {
		err := c.call(ctx, method, path, body, &begun)
		if err == nil && begun.ID == "" {
			err = capwasm.Fail("InvalidResponse", "%s has begun no operation to %s", c.url, request.Name)
		}
		return capwasm.Accepted{Job: begun.ID}, err
	})
	if refusal, ok := errors.AsType[*apiError](result); ok && refusal.Code != http.StatusServiceUnavailable {
		return capwasm.Poll(operationFailed, fmt.Sprintf("cannot %s: %s", request.Name, refusal), retryPeriod)
	}
	if begun.ID == "" {
		return result
	}
	// Most failures come at once, and a busy host might not ask before the server has forgotten them.
	// The answer is not used, because versions disagree on how it tells a failure from a timeout.
	_ = c.call(ctx, "GET", operationPath(begun.ID)+"/wait?timeout=2", nil, nil)
	if err := c.follow(ctx); err != nil {
		return err
	}
	return result
}

// changedNothing accepts an error of the server itself whatever its status, and a request that was not sent.
func changedNothing(err error) bool {
	failure, ok := errors.AsType[*capwasm.Error](err)
	return errors.As(err, new(*apiError)) || ok && failure.Code == capwasm.CodeNotSent
}

// follow returns a wait while the machine's operation runs.
func (c *client) follow(ctx context.Context) error {
	_, err := c.pass.FollowOperation(func(id string) (capwasm.Job, error) {
		var job operation
		switch err := c.call(ctx, "GET", operationPath(id), nil, &job); {
		case isNotFound(err):
			return capwasm.Job{State: capwasm.OperationUnanswered}, nil
		case err != nil:
			return capwasm.Job{}, c.asOutage(err)
		case job.StatusCode < http.StatusOK:
			return capwasm.Job{State: capwasm.OperationRunning}, nil
		case job.StatusCode == http.StatusOK:
			return capwasm.Job{State: capwasm.OperationSucceeded}, nil
		}
		return capwasm.Job{State: capwasm.OperationFailed, Reason: operationFailed, Message: job.Err}, nil
	})
	return err
}

// takeOver follows a running operation on the instance that the machine has no record of, as after
// a lost reply. The host's hold would not do, because a creation shows no instance for as long as
// it downloads its image.
func (i *instance) takeOver(ctx context.Context) error {
	var byStatus map[string][]operation
	if err := i.server.call(ctx, "GET", "/1.0/operations?recursion=1", nil, &byStatus); err != nil {
		return i.server.asOutage(err)
	}
	isInstance := func(link string) bool { return strings.HasPrefix(link+"?", i.path()+"?") }
	for _, it := range slices.Concat(byStatus["pending"], byStatus["running"]) {
		// Other classes are consoles and shells, which must not hold up a deletion.
		if it.Class != "task" || !slices.ContainsFunc(append(it.Resources.Instances, it.Metadata.EntityURL), isInstance) {
			continue
		}
		pass, name := i.server.pass, "finish "+strings.ToLower(it.Description)+" "+i.name
		if err := pass.RestoreOperation(capwasm.Operation{Name: name, Job: it.ID, Repeatable: true, Started: pass.Now()}); err != nil {
			return err
		}
		return pass.CheckOperation(name)
	}
	return nil
}
