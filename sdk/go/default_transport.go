package capwasm

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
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

// defaultTransportAdapter sends through the host, with the TLSClientConfig of an http.Transport.
type defaultTransportAdapter struct{ standard *http.Transport }

func (c defaultTransportAdapter) RoundTrip(request *http.Request) (*http.Response, error) {
	config := c.standard.TLSClientConfig
	if config == nil || request.URL.Scheme != "https" {
		return new(Transport).RoundTrip(request)
	}
	transport, err := transportFor(config)
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if failure, ok := err.(*Error); ok && config.RootCAs != nil && strings.Contains(failure.Error(), "UnknownIssuer") {
		failure.Err = fmt.Errorf("%w; the host cannot read RootCAs, so use capwasm.Transport's CA", failure.Err)
	}
	return response, err
}

// transportFor refuses callbacks, which the host cannot run during its handshake.
func transportFor(config *tls.Config) (*Transport, error) {
	switch {
	case config.VerifyPeerCertificate != nil || config.VerifyConnection != nil:
		return nil, invalidCall("the host cannot call VerifyPeerCertificate or VerifyConnection; use capwasm.Transport's PinnedCertificate")
	case config.GetClientCertificate != nil || len(config.Certificates) > 1:
		return nil, invalidCall("the host cannot choose a client certificate; put one in Certificates, and leave out GetClientCertificate")
	}
	transport := &Transport{InsecureSkipVerify: config.InsecureSkipVerify, ServerName: config.ServerName}
	if len(config.Certificates) == 0 || len(config.Certificates[0].Certificate) == 0 {
		return transport, nil
	}
	key, err := x509.MarshalPKCS8PrivateKey(config.Certificates[0].PrivateKey)
	if err != nil {
		return nil, invalidCall("the client key cannot be passed to the host: %v", err)
	}
	transport.ClientKey = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	for _, der := range config.Certificates[0].Certificate {
		transport.ClientCertificate += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return transport, nil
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
