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
	standard.RegisterProtocol("http", configuredBy{standard})
	standard.RegisterProtocol("https", configuredBy{standard})
	// A clone loses the protocols, but keeps these.
	standard.Proxy, standard.ForceAttemptHTTP2 = nil, false
	standard.DisableCompression, standard.DisableKeepAlives = true, true
	standard.DialContext, standard.DialTLSContext = dialHost("http"), dialHost("https")
})

// configuredBy follows what the host can of an http.Transport's settings.
type configuredBy struct{ standard *http.Transport }

func (c configuredBy) RoundTrip(request *http.Request) (*http.Response, error) {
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

// hostConn reads from a pipe of its own, which can carry the host's error.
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
	// net/http would send a request again that failed on a connection it had used before.
	response.Close = true
	return response.Write(to)
}
