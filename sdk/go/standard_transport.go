package capwasm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"sync"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/stdlib"
)

// routeTransports makes every http.Transport send through the host. http.DefaultTransport stays an
// *http.Transport, which libraries assert in order to clone or adjust it.
var routeTransports = sync.OnceFunc(func() {
	errNotRouted = stdlib.ReplaceRoundTrip(roundTrip)
	// The rest is for calls of RoundTrip on the concrete type, which cannot be replaced.
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return
	}
	standard.RegisterProtocol("http", standardAdapter{standard})
	standard.RegisterProtocol("https", standardAdapter{standard})
	// A clone of the transport loses the registered protocols, but keeps these fields.
	standard.Proxy, standard.ForceAttemptHTTP2 = nil, false
	standard.DisableCompression, standard.DisableKeepAlives = true, true
	standard.DialContext, standard.DialTLSContext = dialHost, refuseTLS
})

// errNotRouted says why calls through an http.RoundTripper do not reach roundTrip, or is nil.
var errNotRouted error

// roundTrip stands in for the method of http.Transport. Outside a pass, a native test's own
// transports work as usual.
func roundTrip(standard *http.Transport, request *http.Request) (*http.Response, error) {
	if !host.InPass() || request.URL == nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return standard.RoundTrip(request)
	}
	return standardAdapter{standard}.RoundTrip(request)
}

// standardAdapter sends through the host, with the settings of an http.Transport.
type standardAdapter struct{ standard *http.Transport }

func (a standardAdapter) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := a.transportFor(request)
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	return transport.RoundTrip(request)
}

func (a standardAdapter) transportFor(request *http.Request) (*Transport, error) {
	// A plugin has no environment, so that of a native test must not count.
	if proxy := a.standard.Proxy; proxy != nil && !isSameFunction(proxy, http.ProxyFromEnvironment) {
		if address, err := proxy(request); err != nil {
			return nil, err
		} else if address != nil {
			return nil, invalidCall("the host cannot send a request through the transport's Proxy")
		}
	}
	dialTLS := a.standard.DialTLSContext
	switch {
	case request.URL.Scheme != "https":
		return new(Transport), nil
	case a.standard.DialTLS != nil || dialTLS != nil && !isSameFunction(dialTLS, refuseTLS):
		return nil, invalidCall("the host makes the TLS handshake, so use TLSClientConfig in place of DialTLS and DialTLSContext")
	case a.standard.TLSClientConfig == nil:
		return new(Transport), nil
	}
	return transportFor(a.standard.TLSClientConfig)
}

func isSameFunction(one, other any) bool {
	return reflect.ValueOf(one).Pointer() == reflect.ValueOf(other).Pointer()
}

// refuseTLS is the TLS dialer of a clone. A dialer is not told of its transport, so a connection
// from here would drop the clone's TLSClientConfig.
func refuseTLS(context.Context, string, string) (net.Conn, error) {
	advice := "call it through an http.Client or an http.RoundTripper, or use a capwasm.Transport"
	if errNotRouted != nil {
		advice = fmt.Sprintf("%v, so use a capwasm.Transport", errNotRouted)
	}
	return nil, invalidCall("cannot see the TLSClientConfig of this *http.Transport: %s", advice)
}

// dialHost makes a connection that exists in memory only, and serves one request without TLS.
func dialHost(_ context.Context, _, address string) (net.Conn, error) {
	requests, far := net.Pipe()
	replies, reply := io.Pipe()
	go func() {
		defer far.Close()
		reply.CloseWithError(relay(far, reply, address))
	}()
	return hostConn{requests, replies}, nil
}

// hostConn reads from a separate pipe, because that can carry the host's error to the reader.
type hostConn struct {
	net.Conn
	replies *io.PipeReader
}

func (c hostConn) Read(buffer []byte) (int, error) { return c.replies.Read(buffer) }

func (c hostConn) Close() error { return errors.Join(c.replies.Close(), c.Conn.Close()) }

func relay(from io.Reader, to io.Writer, address string) error {
	request, err := http.ReadRequest(bufio.NewReader(from))
	if err != nil {
		return err
	}
	request.URL.Scheme, request.URL.Host = "http", bareHost(address, "http")
	response, err := new(Transport).RoundTrip(request)
	if err != nil {
		return err
	}
	// Without this, net/http would resend a request that failed on a reused connection.
	response.Close = true
	return response.Write(to)
}
