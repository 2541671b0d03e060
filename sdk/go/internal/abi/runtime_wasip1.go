package abi

import (
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

func (imports) Log(level host.Level, message string) { log(level, valid(message)) }

func (imports) Event(e host.Event) { event(e.Warning, valid(e.Reason), valid(e.Message)) }

func (imports) EventOn(q host.Query, e host.Event) error {
	return call(func(r *reply) {
		query := lowerQuery(q)
		defer queryDrop(query)
		eventOn(query, e.Warning, valid(e.Reason), valid(e.Message), r)
	})
}

func (imports) Now() time.Time { return time.UnixMilli(now()) }

func (imports) Random(length uint32) []byte {
	return fetch(func(r *reply) { random(length, r) })
}

func (imports) MemoGet(key string) ([]byte, bool) {
	r := begin()
	defer end()
	memoGet(valid(key), r)
	return r.optionalBytes(0), r.isSet(0)
}

func (imports) MemoSet(key string, value []byte, lifetime time.Duration) {
	memoSet(valid(key), raw(value), millis(lifetime))
}

func (imports) MemoAdd(key string, value []byte, lifetime time.Duration) bool {
	return memoAdd(valid(key), raw(value), millis(lifetime))
}

//go:wasmimport capwasm:plugin/runtime@1.0.0 log
func log(level host.Level, message string)

//go:wasmimport capwasm:plugin/runtime@1.0.0 event
func event(warning bool, reason, message string)

//go:wasmimport capwasm:plugin/runtime@1.0.0 event-on
func eventOn(query uint32, warning bool, reason, message string, r *reply)

//go:wasmimport capwasm:plugin/runtime@1.0.0 now
func now() int64

//go:wasmimport capwasm:plugin/runtime@1.0.0 random
func random(length uint32, r *reply)

//go:wasmimport capwasm:plugin/runtime@1.0.0 memo-get
func memoGet(key string, r *reply)

//go:wasmimport capwasm:plugin/runtime@1.0.0 memo-set
func memoSet(key, value string, millis uint64)

//go:wasmimport capwasm:plugin/runtime@1.0.0 memo-add
func memoAdd(key, value string, millis uint64) bool
