package capwasm_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

type keyPair struct{ certificate, key, fingerprint string }

func selfSigned(name string) keyPair {
	key := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return keyPair{
		certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		key:         string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})),
		fingerprint: fmt.Sprintf("%x", sha256.Sum256(der)),
	}
}

// expectTLS gets a URL from a server with this certificate. It expects words in the server's view
// of the handshake, or in the failure.
func expectTLS(t *testing.T, server keyPair, transport http.RoundTripper, url, want string) {
	t.Helper()
	var seen string
	host := inPass(t, func(context.Context) error {
		_, err := (&http.Client{Transport: transport}).Get(url)
		return err
	})
	host.ServeTLS(cloud, server.certificate, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen = "reached " + r.TLS.ServerName
		for _, certificate := range r.TLS.PeerCertificates {
			seen += " as " + certificate.Subject.CommonName
		}
	}))
	host.Grant(capwasm.Permissions{HTTP: []string{"https://inner.test", "https://other.test:8443"}, InsecureTLS: []string{cloud}})
	result := host.Reconcile("Rack", subject)
	if got := seen + result.Reason + ": " + result.Message; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheFakeHostChecksTLSOptions(t *testing.T) {
	server, ann := selfSigned("inner.test"), selfSigned("ann")
	pin := server.fingerprint
	savedKey := "\ufeff" + strings.ReplaceAll(ann.key, "\n", "\r\n  ")
	for _, test := range []struct {
		transport capwasm.Transport
		want      string
	}{
		{capwasm.Transport{PinnedCertificate: pin, ClientCertificate: ann.certificate, ClientKey: savedKey}, "reached cloud.test as ann"},
		{capwasm.Transport{PinnedCertificate: server.certificate}, "reached"},
		{capwasm.Transport{PinnedCertificate: "sha256 Fingerprint=" + strings.ToUpper(pin) + "\n"}, "reached"},
		{capwasm.Transport{CA: server.certificate, ServerName: "inner.test"}, "reached inner.test"},
		{capwasm.Transport{CA: server.certificate}, "valid for inner.test"},
		{capwasm.Transport{ServerName: "inner.test"}, "UnknownIssuer"},
		{capwasm.Transport{PinnedCertificate: pin, ServerName: "other.test"}, "server name other.test, which needs https://other.test:443"},
		{capwasm.Transport{PinnedCertificate: ann.certificate}, "fingerprint is " + pin},
		{capwasm.Transport{PinnedCertificate: pin[:12]}, "neither a PEM certificate nor"},
		{capwasm.Transport{PinnedCertificate: pin, CA: server.certificate}, "cannot also trust a CA"},
		{capwasm.Transport{PinnedCertificate: pin, ClientCertificate: ann.certificate, ClientKey: server.key}, "not a pair"},
	} {
		expectTLS(t, server, &test.transport, cloud, test.want)
	}
	expectTLS(t, server, &capwasm.Transport{PinnedCertificate: pin}, "http://cloud.test", "needs an https URL")
}

func poolOf(pairs ...keyPair) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, pair := range pairs {
		pool.AppendCertsFromPEM([]byte(pair.certificate))
	}
	return pool
}

// directCall calls the method of the concrete type, as a struct that embeds a transport does.
type directCall struct{ *http.Transport }

func TestEveryTransportsTLSConfigIsHonouredOrRefused(t *testing.T) {
	server, ann := selfSigned("cloud.test"), selfSigned("ann")
	certificate := must(tls.X509KeyPair([]byte(ann.certificate), []byte(ann.key)))
	constrained := x509.NewCertPool()
	constrained.AddCertWithConstraint(certificate.Leaf, func([]*x509.Certificate) error { return nil })
	inPass(t, nil) // Registering routes the transports.
	standard := http.DefaultTransport.(*http.Transport)
	defer func(config *tls.Config) { standard.TLSClientConfig = config }(standard.TLSClientConfig)
	var secureSuites []uint16
	for _, suite := range tls.CipherSuites() {
		secureSuites = append(secureSuites, suite.ID)
	}
	for want, config := range map[string]*tls.Config{
		"reached inner.test as ann": {InsecureSkipVerify: true, ServerName: "inner.test", Certificates: []tls.Certificate{certificate}},
		"reached cloud.test":        {RootCAs: poolOf(ann, server), MinVersion: tls.VersionTLS12, CipherSuites: secureSuites, NextProtos: []string{"h2", "http/1.1"}},
		"UnknownIssuer":             {RootCAs: poolOf(ann)},
		"not inner.test":            {RootCAs: poolOf(server), ServerName: "inner.test"},
		"RootCAs has no":            {RootCAs: poolOf()},
		"has a constraint":          {RootCAs: constrained},
		"cannot choose":             {Certificates: []tls.Certificate{certificate, certificate}},
		"PinnedCertificate":         {InsecureSkipVerify: true, VerifyConnection: func(tls.ConnectionState) error { return nil }},
		"MinVersion":                {MinVersion: tls.VersionTLS13},
		"MaxVersion":                {MaxVersion: tls.VersionTLS12},
		"CipherSuites":              {CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}},
		"CurvePreferences":          {CurvePreferences: []tls.CurveID{tls.CurveP384}},
		"NextProtos":                {NextProtos: []string{"h2"}},
		"EncryptedClientHello":      {EncryptedClientHelloConfigList: []byte{0}},
		"Time":                      {Time: time.Now},
	} {
		clone := standard.Clone()
		standard.TLSClientConfig, clone.TLSClientConfig = config, config
		for _, transport := range []http.RoundTripper{standard, directCall{standard}, clone, &http.Transport{TLSClientConfig: config}} {
			expectTLS(t, server, transport, cloud, want)
		}
		expectTLS(t, server, directCall{clone}, cloud, "cannot see the TLSClientConfig")
	}
}

func TestATransportWithAProxyOrItsOwnHandshakeIsRefused(t *testing.T) {
	server := selfSigned("cloud.test")
	proxy := http.ProxyURL(must(url.Parse("http://127.0.0.1:1")))
	expectTLS(t, server, &http.Transport{Proxy: proxy}, cloud, "the transport's Proxy")
	expectTLS(t, server, &http.Transport{DialTLSContext: new(tls.Dialer).DialContext}, cloud, "in place of DialTLS")
}
