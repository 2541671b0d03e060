package capwasm

import (
	"cmp"
	"errors"
	"net"
	"strconv"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

const defaultReason = "ReconcileFailed"

func outcomeOf(err error) host.Outcome {
	if err == nil {
		return host.Outcome{Ending: host.Done}
	}
	outcome := classify(err)
	if outcome.Ending == host.Failed {
		outcome.Message = withoutQueries(err.Error())
		// On wasip1, Go's fake network reports only that the connection was refused.
		if socket, ok := errors.AsType[*net.OpError](err); ok && socket.Op == "dial" {
			outcome.Message += "; a plugin has no sockets, so give the client a capwasm.Transport"
		}
	}
	return outcome
}

// classify turns an error into an outcome, using the outermost reason in its chain.
func classify(err error) host.Outcome {
	switch err := err.(type) {
	case *Waiting:
		outcome := host.Outcome{Ending: host.Waiting, Reason: err.Reason, Message: err.Message}
		if err.Delay > 0 {
			outcome.Delay = &err.Delay
		}
		return outcome
	case *Error:
		return host.Outcome{Ending: host.Failed, Reason: cmp.Or(err.Reason, defaultReason), Retry: !err.NoRetry}
	case interface{ Unwrap() error }:
		return classify(err.Unwrap())
	case interface{ Unwrap() []error }:
		if branches := err.Unwrap(); len(branches) > 0 {
			outcome := classify(branches[0])
			for _, branch := range branches[1:] {
				outcome = join(outcome, classify(branch))
			}
			return outcome
		}
	}
	return host.Outcome{Ending: host.Failed, Reason: defaultReason, Retry: true}
}

// join combines two outcomes. A failure takes precedence over a wait, and the next pass comes as
// soon as either outcome needs it.
func join(first, second host.Outcome) host.Outcome {
	if first.Ending == host.Waiting && second.Ending == host.Failed {
		first, second = second, first
	}
	if first.Ending == host.Failed {
		first.Retry = first.Retry || second.Retry || second.Delay != nil
	} else if first.Delay == nil || second.Delay != nil && *second.Delay < *first.Delay {
		first.Delay = second.Delay
	}
	return first
}

// withoutQueries shortens the URLs that net/http quotes in its errors, since a query string
// may hold credentials. It works on text because client libraries often flatten errors.
func withoutQueries(message string) string {
	before, after, found := strings.Cut(message, ` "http`)
	if !found {
		return message
	}
	rest := `"http` + after
	quoted, err := strconv.QuotedPrefix(rest)
	if url, _, hasQuery := strings.Cut(quoted, "?"); err == nil && hasQuery && strings.HasPrefix(rest[len(quoted):], ": ") {
		return before + " " + url + `"` + withoutQueries(rest[len(quoted):])
	}
	return before + ` "http` + withoutQueries(after)
}
