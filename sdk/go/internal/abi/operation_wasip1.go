package abi

func (imports) LastOperation() ([]byte, error) {
	r := begin()
	defer end()
	operationLast(r)
	return r.optionalJSON()
}

func (imports) CheckOperation(name string) error {
	return call(func(r *reply) { operationCheck(valid(name), r) })
}

func (imports) BeginOperation(name string, repeatable bool, data string) error {
	return call(func(r *reply) { operationBegin(valid(name), repeatable, data != "", valid(data), r) })
}

func (imports) AcceptOperation(job, data string) error {
	return call(func(r *reply) { operationAccept(job != "", valid(job), data != "", valid(data), r) })
}

func (imports) AbortOperation(refused *bool) error {
	return call(func(r *reply) { operationAbort(refused != nil, refused != nil && *refused, r) })
}

func (imports) ReportJob(state, reason, message string) error {
	return call(func(r *reply) { operationReport(valid(state), valid(reason), valid(message), r) })
}

func (imports) RestoreOperation(operation []byte) error {
	return call(func(r *reply) { operationRestore(operation != nil, valid(raw(operation)), r) })
}

//go:wasmimport capwasm:plugin/operation@1.0.0 last
func operationLast(r *reply)

//go:wasmimport capwasm:plugin/operation@1.0.0 check
func operationCheck(name string, r *reply)

//go:wasmimport capwasm:plugin/operation@1.0.0 begin
func operationBegin(name string, repeatable, hasData bool, data string, r *reply)

//go:wasmimport capwasm:plugin/operation@1.0.0 accept
func operationAccept(hasJob bool, job string, hasData bool, data string, r *reply)

//go:wasmimport capwasm:plugin/operation@1.0.0 abort
func operationAbort(isKnown, refused bool, r *reply)

//go:wasmimport capwasm:plugin/operation@1.0.0 report
func operationReport(state, reason, message string, r *reply)

//go:wasmimport capwasm:plugin/operation@1.0.0 restore
func operationRestore(hasOperation bool, operation string, r *reply)
