package capwasmtest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

func (p *pass) RequeueAfter(delay time.Duration) {
	defer p.lock()()
	p.requeueWithin(delay)
}

func (p *pass) requeueWithin(delay time.Duration) {
	if p.result.Delay == 0 || delay < p.result.Delay {
		p.result.Delay = delay
	}
}

func (p *pass) Log(_ host.Level, message string) { p.t.Log(message) }

func (p *pass) Event(event host.Event) {
	defer p.lock()()
	p.record(event)
}

func (p *pass) record(event host.Event) {
	eventType := capwasm.EventNormal
	if event.Warning {
		eventType = capwasm.EventWarning
	}
	p.result.Events = append(p.result.Events, fmt.Sprintf("%s %s: %s", eventType, event.Reason, event.Message))
}

func (p *pass) Now() time.Time { return p.Host.Now }

func (p *pass) Random(length uint32) []byte {
	data := make([]byte, length)
	rand.Read(data)
	return data
}

type memoEntry struct {
	value   []byte
	expires time.Time
}

func (p *pass) MemoGet(key string) ([]byte, bool) {
	defer p.lock()()
	if entry := p.memo[key]; entry.expires.After(p.Now()) {
		return bytes.Clone(entry.value), true
	}
	return nil, false
}

func (p *pass) MemoSet(key string, value []byte, lifetime time.Duration) {
	defer p.lock()()
	p.memo[key] = memoEntry{bytes.Clone(value), p.Now().Add(lifetime)}
}

func (p *pass) MemoAdd(key string, value []byte, lifetime time.Duration) bool {
	defer p.lock()()
	exists := p.memo[key].expires.After(p.Now())
	if !exists {
		p.memo[key] = memoEntry{bytes.Clone(value), p.Now().Add(lifetime)}
	}
	return !exists
}
