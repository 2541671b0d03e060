package capwasmtest

import (
	"bytes"
	"encoding/json"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

const (
	maxKeyBytes        = 1024
	maxLocks           = 64
	lockRetry          = 30 * time.Second
	maxFailureLifetime = 10 * time.Second
)

// SetLocked takes or releases a lock, as another pass would. See [capwasm.Pass.Lock].
func (h *Host) SetLocked(key string, locked bool) { h.foreignLocks[key] = locked }

func (p *pass) Lock(key string) error {
	defer p.lock()()
	if p.locks[key] {
		return refusal(capwasm.CodeInvalid, "this pass already holds that lock")
	}
	if isTaken, err := p.tryLock(key); isTaken || err != nil {
		return err
	}
	p.requeueWithin(lockRetry)
	return pending("WaitingForLock", "another object is at a step that only one may take at a time")
}

func (p *pass) TryLock(key string) (bool, error) {
	defer p.lock()()
	return p.tryLock(key)
}

func (p *pass) tryLock(key string) (bool, error) {
	if err := p.checkKey(key); err != nil || p.locks[key] || p.foreignLocks[key] {
		return false, err
	}
	p.locks[key] = true
	return true, nil
}

func (p *pass) checkKey(key string) error {
	switch {
	case len(key) > maxKeyBytes:
		return refusal(capwasm.CodeInvalid, "a key is past %d bytes", maxKeyBytes)
	case len(p.locks) >= maxLocks:
		return refusal(capwasm.CodeInvalid, "a pass can hold %d locks", maxLocks)
	}
	return nil
}

func (p *pass) Unlock(key string) {
	defer p.lock()()
	delete(p.locks, key)
}

// fetchedEntry is the result of a shared fetch, which has either a value or a failure.
type fetchedEntry struct {
	value    []byte
	failure  *host.Error
	isOutage bool
	expires  time.Time
}

// fetchKey has the namespace, as in the real host, where it counts towards the length of the key.
func (p *pass) fetchKey(key string) string { return "\x00" + p.namespace() + "/" + key }

func (p *pass) GetFetched(key string, member *string) ([]byte, error) {
	defer p.lock()()
	entry := p.fetched[p.fetchKey(key)]
	switch {
	case !entry.expires.After(p.Now()):
		return nil, p.checkKey(p.fetchKey(key))
	case entry.failure != nil:
		p.result.BackendUnavailable = p.result.BackendUnavailable || entry.isOutage
		p.requeueWithin(entry.expires.Sub(p.Now()))
		return nil, entry.failure
	case member == nil:
		return bytes.Clone(entry.value), nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(entry.value, &members) != nil || members == nil {
		return nil, refusal(capwasm.CodeInvalid, "the result has no members")
	}
	return encode(p.t, members[*member]), nil
}

func (p *pass) PutFetched(key string, value []byte, lifetime time.Duration) error {
	defer p.lock()()
	p.fetched[p.fetchKey(key)] = fetchedEntry{value: bytes.Clone(value), expires: p.Now().Add(lifetime)}
	return nil
}

func (p *pass) FailFetch(key, reason, message string, lifetime time.Duration) {
	defer p.lock()()
	p.fetched[p.fetchKey(key)] = fetchedEntry{
		failure:  &host.Error{Code: string(capwasm.CodeFailed), Reason: reason, Message: message},
		isOutage: p.result.BackendUnavailable,
		expires:  p.Now().Add(min(lifetime, maxFailureLifetime)),
	}
}
