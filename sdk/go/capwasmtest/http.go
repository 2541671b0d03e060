package capwasmtest

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

type server struct {
	handler http.Handler
	// chain is nil for a server that passes any verification.
	chain []*x509.Certificate
}

// Serve grants an origin, such as "https://cloud.test", and has handler answer its requests.
// No socket is involved, and the server passes any verification. The handler finds the client
// certificate and the server name in the request's TLS.
func (h *Host) Serve(origin string, handler http.Handler) {
	h.Grant(capwasm.Permissions{HTTP: []string{origin}})
	h.servers[parseOrigin(origin)] = server{handler: handler}
}

// ServeTLS is like [Host.Serve], for a server with this PEM certificate and any intermediates.
// A request reaches it only if its pin, or its CA and server name, fit the certificate.
func (h *Host) ServeTLS(origin, certificate string, handler http.Handler) {
	h.t.Helper()
	chain := parseCertificates(certificate)
	if chain == nil {
		h.t.Fatalf("the certificate of %s is not a PEM certificate", origin)
	}
	h.Serve(origin, handler)
	h.servers[parseOrigin(origin)] = server{handler, chain}
}

func (p *pass) Send(sent host.Request) (answer host.Response, _ error) {
	defer p.lock()()
	target, err := url.Parse(sent.URL)
	if err != nil || target.Host == "" {
		return answer, refusal(capwasm.CodeInvalid, "the URL is invalid")
	}
	options, err := parseTLSOptions(sent, target)
	if err != nil {
		return answer, refusal(capwasm.CodeInvalid, "%v", err)
	}
	origin := originOf(target.Scheme, target.Host)
	if !p.granted(func(grant capwasm.Permissions) bool { return coversURL(grant.HTTP, target) }) {
		return answer, notGranted("send requests to " + origin)
	}
	named := &url.URL{Scheme: "https", Host: net.JoinHostPort(options.serverName, cmp.Or(target.Port(), "443"))}
	if sent.ServerName != "" && !p.granted(func(grant capwasm.Permissions) bool { return coversURL(grant.HTTP, named) }) {
		return answer, notGranted("use the TLS server name " + options.serverName + ", which needs " + named.String())
	}
	isInsecure := sent.Insecure && target.Scheme == "https"
	if isInsecure && !p.granted(func(grant capwasm.Permissions) bool { return coversURL(grant.InsecureTLS, target) }) {
		return answer, notGranted("skip TLS verification for " + origin)
	}

	request := httptest.NewRequest(sent.Method, sent.URL, bytes.NewReader(sent.Body))
	for _, header := range sent.Headers {
		request.Header.Add(header.Key, header.Value)
	}
	if request.TLS != nil {
		request.TLS.ServerName, request.TLS.PeerCertificates = options.serverName, options.clientChain
	}
	isReadOnly := sent.Method == http.MethodGet || sent.Method == http.MethodHead
	if !isReadOnly {
		p.storeRecords()
	}
	recorder := httptest.NewRecorder()
	err = p.attempt(sent.Method+" "+target.Scheme+"://"+target.Host+target.EscapedPath(), func() error {
		server, ok := p.servers[origin]
		if !ok {
			return refusal(capwasm.CodeNotSent, "the test serves nothing at %s", origin)
		}
		if err := options.verify(server.chain, p.Host.Now); err != nil {
			return refusal(capwasm.CodeNotSent, "%v", err)
		}
		server.handler.ServeHTTP(recorder, request)
		return nil
	})
	if err == nil {
		p.operation.noteRequest(isReadOnly, recorder.Code)
	} else if hasCode(err, capwasm.CodeUnknownOutcome) || hasCode(err, capwasm.CodeTooLarge) {
		p.operation.noteRequest(isReadOnly, 0)
	}
	answer = host.Response{Status: recorder.Code, ReasonPhrase: http.StatusText(recorder.Code), Body: recorder.Body.Bytes()}
	for name, values := range recorder.Header() {
		for _, value := range values {
			answer.Headers = append(answer.Headers, host.Pair{Key: strings.ToLower(name), Value: value})
		}
	}
	return answer, err
}
