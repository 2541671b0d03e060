package capwasm

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Lock takes a lock that keeps the plugin's other passes out of a step. It lasts until
// [Pass.Unlock], or until the pass has ended, by a panic too, and its changes are written. It does
// not reach the hosts of other shards.
//
// If another pass keeps the lock for more than a few seconds, this returns a wait, and the subject
// gets another pass when the lock is free.
func (*Pass) Lock(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return fromHost(host.Current().Lock(key))
}

// TryLock takes a lock if it is free, and reports whether it did.
func (*Pass) TryLock(key string) (bool, error) {
	isTaken, err := host.Current().TryLock(key)
	return isTaken, fromHost(err)
}

// Unlock releases a lock that this pass holds.
func (*Pass) Unlock(key string) { host.Current().Unlock(key) }

// Fetch returns what fetch returns, and shares that as JSON with the passes of the same namespace
// for lifetime. Only one of them fetches, while the others wait. A failure is shared too, by its
// reason and message, for at most ten seconds.
//
// key must cover all that the result depends on, such as the server and the account.
func Fetch[T any](ctx context.Context, key string, lifetime time.Duration, fetch func() (T, error)) (result T, _ error) {
	data, err := getFetched(ctx, key, nil)
	if data == nil && err == nil {
		value, failure := fetch()
		data, err = share(key, lifetime, value, failure)
	}
	if err != nil {
		return result, err
	}
	err = decodeFetched(data, &result)
	return result, err
}

// FetchMember works like [Fetch] for a map, and returns one of its entries. A pass that does not
// fetch decodes only that entry, so every machine can find itself in one long list.
func FetchMember[T any](ctx context.Context, key, member string, lifetime time.Duration, fetch func() (map[string]T, error)) (result T, found bool, _ error) {
	data, err := getFetched(ctx, key, &member)
	if data == nil && err == nil {
		members, failure := fetch()
		if members == nil {
			members = map[string]T{}
		}
		_, err = share(key, lifetime, members, failure)
		if value, ok := members[member]; ok && err == nil {
			data, err = json.Marshal(value)
		}
	}
	if err != nil || data == nil || string(data) == "null" {
		return result, false, err
	}
	err = decodeFetched(data, &result)
	return result, err == nil, err
}

// ForgetFetch drops the result of a [Fetch], so that the next pass that wants it fetches again.
func ForgetFetch(key string) error {
	return fromHost(host.Current().PutFetched(key, []byte("null"), 0))
}

func getFetched(ctx context.Context, key string, member *string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := host.Current().GetFetched(key, member)
	return data, fromHost(err)
}

// share stores the result of a fetch, and returns it as the other passes get it. A wait is this
// pass's own, and is not stored.
func share(key string, lifetime time.Duration, value any, failure error) ([]byte, error) {
	if failure != nil {
		if outcome := outcomeOf(failure); outcome.Ending == host.Failed {
			host.Current().FailFetch(key, outcome.Reason, outcome.Message, lifetime)
		}
		return nil, failure
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, invalidCall("cannot encode the result of a fetch: %v", err)
	}
	return data, fromHost(host.Current().PutFetched(key, data, lifetime))
}

func decodeFetched(data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("cannot decode the result of a fetch: %w", err)
	}
	return nil
}
