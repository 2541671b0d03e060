package abi

import "capwasm.cluster.x-k8s.io/capwasm/internal/host"

// err takes the error out of a result, and drops its resource.
func (r *reply) err() error {
	if !r.isSet(0) {
		return nil
	}
	handle := r[1]
	defer errorDrop(handle)
	var failure host.Error
	errorCode(handle, r)
	failure.Code = r.text(0)
	errorMessage(handle, r)
	failure.Message = r.text(0)
	errorReason(handle, r)
	failure.Reason = string(r.optionalBytes(0))
	// An option<u16> shares one word with its tag.
	if errorStatus(handle, r); r.isSet(0) {
		failure.Status = int(r[0] >> 16)
	}
	return &failure
}

// json lifts a result<json, error>.
func (r *reply) json() ([]byte, error) {
	if err := r.err(); err != nil {
		return nil, err
	}
	return r.bytes(1), nil
}

// optionalJSON lifts a result<option<json>, error>.
func (r *reply) optionalJSON() ([]byte, error) {
	if err := r.err(); err != nil {
		return nil, err
	}
	return r.optionalBytes(1), nil
}

// flag lifts a result<bool, error>.
func (r *reply) flag() (bool, error) {
	if err := r.err(); err != nil {
		return false, err
	}
	return r.isSet(1), nil
}

// call makes a call whose result is a result<_, error>.
func call(function func(*reply)) error {
	r := begin()
	defer end()
	function(r)
	return r.err()
}

// fetch makes a call whose result is a string or a list<u8>.
func fetch(function func(*reply)) []byte {
	r := begin()
	defer end()
	function(r)
	return r.bytes(0)
}

//go:wasmimport capwasm:plugin/types@1.0.0 [method]error.code
func errorCode(handle uint32, r *reply)

//go:wasmimport capwasm:plugin/types@1.0.0 [method]error.message
func errorMessage(handle uint32, r *reply)

//go:wasmimport capwasm:plugin/types@1.0.0 [method]error.status
func errorStatus(handle uint32, r *reply)

//go:wasmimport capwasm:plugin/types@1.0.0 [method]error.reason
func errorReason(handle uint32, r *reply)

//go:wasmimport capwasm:plugin/types@1.0.0 [resource-drop]error
func errorDrop(handle uint32)
