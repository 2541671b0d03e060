package capwasm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Transport sends requests through the host, to the origins that plugin.yaml grants.
//
// Every [http.Transport] already does so, and its TLSClientConfig is honoured or refused. Use a
// Transport for TLS options in PEM, and for a pin.
//
// Bodies are buffered, and nothing is retried. A request may take until its context's deadline
// or its client's timeout, and else 30 seconds. Meanwhile no other goroutine runs. After an
// [Error] with [CodeUnknownOutcome] or [CodeTooLarge], the server may have acted.
type Transport struct {
	// CA has PEM certificates to trust as well as the system's.
	CA string
	// InsecureSkipVerify accepts any certificate. It needs the grant insecureTls.
	InsecureSkipVerify bool
	// ClientCertificate and ClientKey are presented to a server that asks for a certificate. Both
	// are PEM: the certificate with any intermediates after it, and its key, not encrypted.
	ClientCertificate, ClientKey string
	// ServerName is sent in the TLS handshake and verified, in place of the URL's host.
	// The grant http must also cover https://NAME:PORT, where the port is the URL's.
	ServerName string
	// PinnedCertificate is the only certificate to accept, whatever its issuer, names and dates. It
	// is PEM or a SHA-256 fingerprint, and cannot be combined with CA or InsecureSkipVerify.
	PinnedCertificate string

	onlyCA bool // CA replaces the system's certificates, as RootCAs does
}

// hostHeaders are about the connection, and the host sets them itself.
var hostHeaders = []string{"host", "content-length", "transfer-encoding", "connection", "upgrade", "te"}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	lowered, err := t.toHostRequest(request)
	if err != nil {
		return nil, err
	}
	deadline, hasDeadline := request.Context().Deadline()
	if hasDeadline {
		// The context's own timer cannot fire while the host is busy with a request.
		if lowered.Timeout = time.Until(deadline); lowered.Timeout <= 0 {
			return nil, context.DeadlineExceeded
		}
	}
	answer, err := host.Current().Send(lowered)
	if err != nil {
		err = fromHost(err)
		if failure, ok := err.(*Error); ok && hasDeadline && !time.Now().Before(deadline) {
			failure.Err = fmt.Errorf("%w: %w", failure.Err, context.DeadlineExceeded)
		}
		return nil, err
	}
	return toHTTPResponse(request, answer)
}

func (t *Transport) toHostRequest(request *http.Request) (lowered host.Request, err error) {
	if request.Body != nil {
		defer request.Body.Close()
		if lowered.Body, err = io.ReadAll(request.Body); err != nil {
			return lowered, fmt.Errorf("cannot read the request's body: %w", err)
		}
	}
	switch {
	case !host.InPass():
		return lowered, errors.New("capwasm: requests can be sent only during a pass")
	case request.Context().Err() != nil:
		return lowered, context.Cause(request.Context())
	case request.Host != "" && bareHost(request.Host, request.URL.Scheme) != bareHost(request.URL.Host, request.URL.Scheme):
		return lowered, invalidCall("the header Host cannot differ from the URL's %s", request.URL.Host)
	}
	// An http.Client has turned the user into a header, and an opaque URL is a path sent as it is.
	lowered.URL = request.URL.Scheme + "://" + request.URL.Host + request.URL.RequestURI()
	if strings.HasPrefix(request.URL.Opaque, "//") {
		lowered.URL = request.URL.RequestURI()
	}
	lowered.Method = cmp.Or(request.Method, http.MethodGet)
	lowered.CA, lowered.OnlyCA, lowered.Insecure = t.CA, t.onlyCA, t.InsecureSkipVerify
	lowered.ClientCertificate, lowered.ClientKey = t.ClientCertificate, t.ClientKey
	lowered.ServerName, lowered.PinnedCertificate = t.ServerName, t.PinnedCertificate
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		if !slices.Contains(hostHeaders, strings.ToLower(name)) {
			for _, value := range request.Header[name] {
				lowered.Headers = append(lowered.Headers, host.Pair{Key: name, Value: strings.Trim(value, " \t")})
			}
		}
	}
	// Some services refuse a request that has no User-Agent.
	if _, ok := request.Header["User-Agent"]; !ok {
		lowered.Headers = append(lowered.Headers, host.Pair{Key: "User-Agent", Value: "Go-http-client/1.1"})
	}
	return lowered, nil
}

// bareHost drops a default port, as the host does.
func bareHost(authority, scheme string) string {
	port := ":80"
	if scheme == "https" {
		port = ":443"
	}
	return strings.ToLower(strings.TrimSuffix(authority, port))
}

func toHTTPResponse(request *http.Request, answer host.Response) (*http.Response, error) {
	response := &http.Response{
		Status:     strings.TrimSpace(fmt.Sprint(answer.Status, " ", answer.ReasonPhrase)),
		StatusCode: answer.Status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{},
		Body:          io.NopCloser(bytes.NewReader(answer.Body)),
		ContentLength: int64(len(answer.Body)),
		Request:       request,
	}
	for _, header := range answer.Headers {
		response.Header.Add(header.Key, header.Value)
	}
	response.Header.Del("Transfer-Encoding")
	if request.Method == http.MethodHead {
		if _, err := fmt.Sscan(response.Header.Get("Content-Length"), &response.ContentLength); err != nil {
			response.ContentLength = -1
		}
	}
	// No compression is asked for, but a server that expects Go's client may use it regardless.
	mayBeUnrequestedGzip := request.Header.Get("Accept-Encoding") == "" && len(answer.Body) > 0
	if mayBeUnrequestedGzip && strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		body, err := gzip.NewReader(response.Body)
		if err != nil {
			return nil, Fail("InvalidResponse", "cannot decompress the server's answer (%d): %w", answer.Status, err)
		}
		response.Body, response.ContentLength, response.Uncompressed = body, -1, true
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
	}
	return response, nil
}
