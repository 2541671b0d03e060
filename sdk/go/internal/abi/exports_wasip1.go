package abi

import (
	"errors"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// imports implements host.Host by calling the real host.
type imports struct{}

//go:wasmexport describe
func describe(address, length uint32) uint32 {
	description, err := tryDescribe(lift[byte](address, length))
	finish()
	if err != nil {
		return words{1}.text(err.Error()).address()
	}
	return words{0}.text(raw(description)).address()
}

func tryDescribe(settings []byte) (description []byte, err error) {
	if host.Registered == nil {
		return nil, errors.New("no plugin is registered: call capwasm.Register from init, since main never runs")
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New(describePanic(cause))
		}
	}()
	return host.Registered.Describe(settings)
}

//go:wasmexport reconcile
func reconcile(address, length uint32) uint32 {
	defer exitOnPanic()
	outcome := host.Run(imports{}, host.Registered, string(lift[byte](address, length)))
	finish()
	// The u64 of a wait's delay aligns the payload, and itself, to eight bytes.
	lowered := words{uint32(outcome.Ending), 0}.text(outcome.Reason).text(outcome.Message)
	if outcome.Delay == nil {
		return append(lowered, lowerBool(outcome.Retry), 0, 0, 0).address()
	}
	delay := millis(*outcome.Delay)
	return append(lowered, 1, 0, uint32(delay), uint32(delay>>32)).address()
}

// finish takes the call lock and never releases it, so that an export's result stays alive while
// the host reads it. That is safe because an instance serves only one export.
func finish() { begin() }
