package capwasmtest

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Serve grants an origin, such as "https://cloud.test", and has handler answer its requests.
// No socket is involved.
func (h *Host) Serve(origin string, handler http.Handler) {
	h.Grant(capwasm.Permissions{HTTP: []string{origin}})
	h.servers[parseOrigin(origin)] = handler
}

func (p *pass) Send(sent host.Request) (answer host.Response, _ error) {
	defer p.lock()()
	target, err := url.Parse(sent.URL)
	if err != nil || target.Host == "" {
		return answer, refusal(capwasm.CodeInvalid, "the URL is invalid")
	}
	origin := originOf(target.Scheme, target.Host)
	if !p.granted(func(grant capwasm.Permissions) bool { return coversURL(grant.HTTP, target) }) {
		return answer, notGranted("send requests to " + origin)
	}
	isInsecure := sent.Insecure && target.Scheme == "https"
	if isInsecure && !p.granted(func(grant capwasm.Permissions) bool { return coversURL(grant.InsecureTLS, target) }) {
		return answer, notGranted("skip TLS verification for " + origin)
	}

	request := httptest.NewRequest(sent.Method, sent.URL, bytes.NewReader(sent.Body))
	for _, header := range sent.Headers {
		request.Header.Add(header.Key, header.Value)
	}
	recorder := httptest.NewRecorder()
	err = p.attempt(sent.Method+" "+target.Scheme+"://"+target.Host+target.EscapedPath(), func() error {
		if p.servers[origin] == nil {
			return refusal(capwasm.CodeNotSent, "the test serves nothing at %s", origin)
		}
		p.servers[origin].ServeHTTP(recorder, request)
		return nil
	})
	answer = host.Response{Status: recorder.Code, ReasonPhrase: http.StatusText(recorder.Code), Body: recorder.Body.Bytes()}
	for name, values := range recorder.Header() {
		for _, value := range values {
			answer.Headers = append(answer.Headers, host.Pair{Key: strings.ToLower(name), Value: value})
		}
	}
	return answer, err
}
