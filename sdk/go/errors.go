package capwasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Error is a failure with a reason. When a pass returns one, even wrapped, the host shows it on the
// subject. Any other error shows with the reason ReconcileFailed, and is retried.
type Error struct {
	// Reason is one word in CamelCase.
	Reason string
	// Err tells the user what is wrong.
	Err error
	// NoRetry turns off the retry with backoff. The next pass then runs only when something that
	// this one read changes.
	NoRetry bool
	// Code is the class of the failure, if a call of the host failed.
	Code Code
	// Status is the HTTP status, if a server answered.
	Status int
}

// Code is the class of a failed call of the host. Treat one that you do not know like
// [CodeUnknownOutcome].
type Code string

const (
	CodeNotGranted     Code = "not-granted"     // plugin.yaml does not allow the call
	CodeProtected      Code = "protected"       // no grant can allow the call
	CodeMissingRBAC    Code = "missing-rbac"    // granted, but the API server refused the host
	CodeAPI            Code = "api"             // the API server refused, and gave the reason
	CodeUnknownKind    Code = "unknown-kind"    // the cluster does not serve that kind or version
	CodeInvalid        Code = "invalid"         // the arguments are invalid
	CodeTooLarge       Code = "too-large"       // a body exceeds the pass's size limit
	CodeNotSent        Code = "not-sent"        // the other side is unavailable, and nothing happened
	CodeUnknownOutcome Code = "unknown-outcome" // the request was sent, and may have taken effect
	CodeNotOwner       Code = "not-owner"       // the machine or resource is not the subject's
	CodeWrongBackend   Code = "wrong-backend"   // another installation holds the subject's resources
	CodeFailed         Code = "failed"          // an earlier attempt has failed, and the host arranges the next
)

// codePending is no failure, and reaches the plugin as a [Waiting].
const codePending Code = "pending"

// These errors are targets for [errors.Is]. They apply to Kubernetes objects; for HTTP requests,
// see [Error.Status].
var (
	ErrNotFound      = errors.New("the object does not exist")
	ErrAlreadyExists = errors.New("the name is taken")
	ErrConflict      = errors.New("the object was changed or replaced since it was read")
)

// ErrNotOwner matches, with [errors.Is], any error whose code is [CodeNotOwner].
var ErrNotOwner = errors.New("it is not the subject's")

// Fail returns a failure that the host retries with backoff. It formats as [fmt.Errorf] does.
func Fail(reason, format string, args ...any) error {
	return &Error{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// NoRetry is like [Fail], for a failure that trying again cannot fix. The next pass runs when
// the subject changes, or something else that this pass read.
func NoRetry(reason, format string, args ...any) error {
	return &Error{Reason: reason, Err: fmt.Errorf(format, args...), NoRetry: true}
}

// Error returns the message, or the reason if there is no message.
func (e *Error) Error() string {
	if e.Err == nil {
		return e.Reason
	}
	return e.Err.Error()
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Is matches [ErrNotFound], [ErrAlreadyExists], [ErrConflict] and [ErrNotOwner].
func (e *Error) Is(target error) bool {
	switch {
	case e.Code == CodeNotOwner:
		return target == ErrNotOwner
	case e.Code != CodeAPI:
		return false
	case e.Reason == "AlreadyExists":
		return target == ErrAlreadyExists
	case e.Status == http.StatusConflict:
		return target == ErrConflict
	default:
		return e.Status == http.StatusNotFound && target == ErrNotFound
	}
}

// Timeout reports whether a deadline passed, for [net.Error].
func (e *Error) Timeout() bool { return errors.Is(e.Err, context.DeadlineExceeded) }

// notFound returns an error that is not retried, because the object's creation triggers another
// pass.
func notFound(reason, message string) error {
	return &Error{Reason: reason, Err: errors.New(message), NoRetry: true, Code: CodeAPI, Status: http.StatusNotFound}
}

func invalidCall(format string, args ...any) error {
	return fromHost(&host.Error{Code: string(CodeInvalid), Message: fmt.Sprintf(format, args...)})
}

var reasons = map[Code]string{
	CodeNotGranted:     "NotGranted",
	CodeProtected:      "Protected",
	CodeMissingRBAC:    "MissingRBAC",
	CodeAPI:            "APIError",
	CodeUnknownKind:    "UnknownKind",
	CodeInvalid:        "InvalidCall",
	CodeTooLarge:       "TooLarge",
	CodeNotSent:        "Unreachable",
	CodeUnknownOutcome: "UnknownOutcome",
	CodeNotOwner:       "NotOwner",
	CodeWrongBackend:   "WrongBackend",
}

func fromHost(err error) error {
	failure, ok := err.(*host.Error)
	if !ok {
		return err
	}
	code := Code(failure.Code)
	switch {
	case code == codePending:
		return Wait(failure.Reason, failure.Message)
	case code == CodeFailed:
		return &Error{Reason: failure.Reason, Err: errors.New(failure.Message), NoRetry: true, Code: code}
	case reasons[code] == "":
		code = CodeUnknownOutcome
	}
	reason := reasons[code]
	if code == CodeAPI {
		reason = cmp.Or(failure.Reason, reason)
	}
	return &Error{Reason: reason, Err: errors.New(failure.Message), Code: code, Status: failure.Status}
}

// Waiting ends a pass that waits for something that is in progress or missing. It is not a failure.
// It is returned as an error so that a step's wait passes up through its callers.
type Waiting struct {
	// Reason is one word in CamelCase, and Message explains it. Both show on the subject.
	Reason, Message string
	// Delay is the time until the next pass. If it is zero, only a change triggers another pass.
	Delay time.Duration
}

// Wait ends the pass as waiting, until something that it read changes.
func Wait(reason, message string) error { return &Waiting{Reason: reason, Message: message} }

// Poll ends the pass as waiting, and asks for another pass after a delay. Use it for systems that
// the host cannot watch. As with [Wait], a change in what the pass read also triggers a pass.
func Poll(reason, message string, delay time.Duration) error {
	return &Waiting{Reason: reason, Message: message, Delay: max(delay, time.Millisecond)}
}

// Error returns the message, or the reason if there is no message.
func (w *Waiting) Error() string { return cmp.Or(w.Message, w.Reason) }
