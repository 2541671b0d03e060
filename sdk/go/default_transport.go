package capwasm

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
)

// routeDefaultTransport makes http.DefaultTransport send through the host. It stays an
// *http.Transport, which libraries assert in order to clone or adjust it.
var routeDefaultTransport = sync.OnceFunc(func() {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return
	}
	standard.RegisterProtocol("http", defaultTransportAdapter{standard})
	standard.RegisterProtocol("https", defaultTransportAdapter{standard})
	// A clone of the transport loses the registered protocols, but keeps these fields.
	standard.Proxy, standard.ForceAttemptHTTP2 = nil, false
	standard.DisableCompression, standard.DisableKeepAlives = true, true
	standard.DialContext, standard.DialTLSContext = dialHost("http"), dialHost("https")
})

// defaultTransportAdapter sends through the host, and applies the one setting of an http.Transport
// that the host supports, InsecureSkipVerify.
type defaultTransportAdapter struct{ standard *http.Transport }

func (c defaultTransportAdapter) RoundTrip(request *http.Request) (*http.Response, error) {
	config := c.standard.TLSClientConfig
	return (&Transport{InsecureSkipVerify: config != nil && config.InsecureSkipVerify}).RoundTrip(request)
}

// dialHost makes connections that exist in memory only, and serve one request each.
func dialHost(scheme string) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, _, address string) (net.Conn, error) {
		requests, far := net.Pipe()
		replies, reply := io.Pipe()
		go func() {
			defer far.Close()
			reply.CloseWithError(relay(far, reply, scheme, address))
		}()
		return hostConn{requests, replies}, nil
	}
}

// hostConn reads from a separate pipe, because that can carry the host's error to the reader.
type hostConn struct {
	net.Conn
	replies *io.PipeReader
}

func (c hostConn) Read(buffer []byte) (int, error) { return c.replies.Read(buffer) }

func (c hostConn) Close() error { return errors.Join(c.replies.Close(), c.Conn.Close()) }

func relay(from io.Reader, to io.Writer, scheme, address string) error {
	request, err := http.ReadRequest(bufio.NewReader(from))
	if err != nil {
		return err
	}
	request.URL.Scheme, request.URL.Host = scheme, bareHost(address, scheme)
	response, err := new(Transport).RoundTrip(request)
	if err != nil {
		return err
	}
	// Without this, net/http would resend a request that failed on a reused connection.
	response.Close = true
	return response.Write(to)
}
