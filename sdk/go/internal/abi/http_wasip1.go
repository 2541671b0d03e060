package abi

import "capwasm.cluster.x-k8s.io/capwasm/internal/host"

func (imports) Send(request host.Request) (host.Response, error) {
	r := begin()
	defer end()
	send(lowerRequest(request), r)
	if err := r.err(); err != nil {
		return host.Response{}, err
	}
	handle := r[1]
	defer responseDrop(handle)
	response := host.Response{Status: int(responseStatus(handle))}
	responseReasonPhrase(handle, r)
	response.ReasonPhrase = r.text(0)
	responseHeaders(handle, r)
	for _, header := range lift[[4]uint32](r[0], r[1]) {
		name, value := lift[byte](header[0], header[1]), lift[byte](header[2], header[3])
		response.Headers = append(response.Headers, host.Pair{Key: string(name), Value: string(value)})
	}
	responseBody(handle, r)
	response.Body = r.bytes(0)
	return response, nil
}

// lowerRequest returns a resource, which send consumes.
func lowerRequest(request host.Request) uint32 {
	handle := requestNew(valid(request.Method), valid(request.URL))
	for _, header := range request.Headers {
		requestAddHeader(handle, valid(header.Key), valid(header.Value))
	}
	requestSetBody(handle, raw(request.Body))
	if request.Timeout > 0 {
		requestSetTimeout(handle, millis(request.Timeout))
	}
	if request.OnlyCA {
		requestTrustOnlyCA(handle, valid(request.CA))
	} else if request.CA != "" {
		requestTrustCA(handle, valid(request.CA))
	}
	if request.Insecure {
		requestSkipTLSVerification(handle)
	}
	if request.ClientCertificate != "" || request.ClientKey != "" {
		requestSetClientCertificate(handle, valid(request.ClientCertificate), valid(request.ClientKey))
	}
	if request.ServerName != "" {
		requestSetServerName(handle, valid(request.ServerName))
	}
	if request.PinnedCertificate != "" {
		requestPinCertificate(handle, valid(request.PinnedCertificate))
	}
	return handle
}

//go:wasmimport capwasm:plugin/http@1.0.0 [constructor]request
func requestNew(method, url string) uint32

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.add-header
func requestAddHeader(request uint32, name, value string)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.set-body
func requestSetBody(request uint32, body string)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.set-timeout
func requestSetTimeout(request uint32, millis uint64)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.trust-ca
func requestTrustCA(request uint32, pem string)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.trust-only-ca
func requestTrustOnlyCA(request uint32, pem string)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.skip-tls-verification
func requestSkipTLSVerification(request uint32)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.set-client-certificate
func requestSetClientCertificate(request uint32, chainPEM, keyPEM string)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.set-server-name
func requestSetServerName(request uint32, name string)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]request.pin-certificate
func requestPinCertificate(request uint32, pin string)

//go:wasmimport capwasm:plugin/http@1.0.0 send
func send(request uint32, r *reply)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]response.status
func responseStatus(response uint32) uint32

//go:wasmimport capwasm:plugin/http@1.0.0 [method]response.reason-phrase
func responseReasonPhrase(response uint32, r *reply)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]response.headers
func responseHeaders(response uint32, r *reply)

//go:wasmimport capwasm:plugin/http@1.0.0 [method]response.body
func responseBody(response uint32, r *reply)

//go:wasmimport capwasm:plugin/http@1.0.0 [resource-drop]response
func responseDrop(response uint32)
