package abi

import "time"

func (imports) Lock(key string) error {
	return call(func(r *reply) { sharedLock(valid(key), r) })
}

func (imports) TryLock(key string) (bool, error) {
	r := begin()
	defer end()
	sharedTryLock(valid(key), r)
	return r.flag()
}

func (imports) Unlock(key string) { sharedUnlock(valid(key)) }

func (imports) GetFetched(key string, member *string) ([]byte, error) {
	r := begin()
	defer end()
	var name string
	if member != nil {
		name = *member
	}
	sharedGet(valid(key), member != nil, valid(name), r)
	return r.optionalJSON()
}

func (imports) PutFetched(key string, value []byte, lifetime time.Duration) error {
	return call(func(r *reply) { sharedPut(valid(key), valid(raw(value)), millis(lifetime), r) })
}

func (imports) FailFetch(key, reason, message string, lifetime time.Duration) {
	sharedFail(valid(key), valid(reason), valid(message), millis(lifetime))
}

//go:wasmimport capwasm:plugin/shared@1.0.0 lock
func sharedLock(key string, r *reply)

//go:wasmimport capwasm:plugin/shared@1.0.0 try-lock
func sharedTryLock(key string, r *reply)

//go:wasmimport capwasm:plugin/shared@1.0.0 unlock
func sharedUnlock(key string)

//go:wasmimport capwasm:plugin/shared@1.0.0 get
func sharedGet(key string, hasMember bool, member string, r *reply)

//go:wasmimport capwasm:plugin/shared@1.0.0 put
func sharedPut(key, value string, millis uint64, r *reply)

//go:wasmimport capwasm:plugin/shared@1.0.0 fail
func sharedFail(key, reason, message string, millis uint64)
