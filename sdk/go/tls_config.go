package capwasm

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/stdlib"
)

// hostCipherSuites are those that the host offers in TLS 1.2. Go has no setting for those of 1.3.
var hostCipherSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
}

var hostCurves = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384}

// transportFor returns the options that make the host's handshake follow config.
func transportFor(config *tls.Config) (*Transport, error) {
	if problem := unsupported(config); problem != "" {
		return nil, invalidCall("cannot honour the TLSClientConfig: %s", problem)
	}
	transport := &Transport{InsecureSkipVerify: config.InsecureSkipVerify, ServerName: config.ServerName}
	if config.RootCAs != nil && !config.InsecureSkipVerify {
		roots, hasSystem, err := stdlib.Certificates(config.RootCAs)
		if err != nil {
			return nil, invalidCall("cannot honour the TLSClientConfig's RootCAs: %v", err)
		}
		if len(roots) == 0 && !hasSystem {
			return nil, invalidCall("the TLSClientConfig's RootCAs has no certificate, so no server can be trusted")
		}
		var authorities strings.Builder
		for _, root := range roots {
			authorities.WriteString(toPEM("CERTIFICATE", root.Raw))
		}
		transport.CA, transport.onlyCA = authorities.String(), !hasSystem
	}
	if len(config.Certificates) == 0 || len(config.Certificates[0].Certificate) == 0 {
		return transport, nil
	}
	key, err := x509.MarshalPKCS8PrivateKey(config.Certificates[0].PrivateKey)
	if err != nil {
		return nil, invalidCall("the client key cannot be passed to the host: %v", err)
	}
	transport.ClientKey = toPEM("PRIVATE KEY", key)
	for _, der := range config.Certificates[0].Certificate {
		transport.ClientCertificate += toPEM("CERTIFICATE", der)
	}
	return transport, nil
}

// unsupported names a setting that the host's handshake would not follow, if there is one.
func unsupported(config *tls.Config) string {
	switch {
	case config.VerifyPeerCertificate != nil || config.VerifyConnection != nil:
		return "the host cannot call VerifyPeerCertificate or VerifyConnection; use capwasm.Transport's PinnedCertificate"
	case config.GetClientCertificate != nil || len(config.Certificates) > 1:
		return "the host cannot choose a client certificate; put one in Certificates, and leave out GetClientCertificate"
	case config.MinVersion > tls.VersionTLS12 || config.MaxVersion != 0 && config.MaxVersion < tls.VersionTLS13:
		return "the host offers TLS 1.2 and 1.3, and MinVersion and MaxVersion must allow both"
	case !allows(config.CipherSuites, hostCipherSuites...):
		return "the host offers ECDHE with AES-GCM and ChaCha20, for RSA and ECDSA, and CipherSuites must allow all six"
	case !allows(config.CurvePreferences, hostCurves...):
		return "the host offers X25519, P-256 and P-384, and CurvePreferences must allow all three"
	case !allows(config.NextProtos, "http/1.1"):
		return "the host speaks HTTP/1.1, and NextProtos must allow that"
	case config.EncryptedClientHelloConfigList != nil:
		return "the host cannot use EncryptedClientHelloConfigList"
	case config.Time != nil || config.Rand != nil || config.KeyLogWriter != nil:
		return "the host cannot use Time, Rand or KeyLogWriter"
	}
	return ""
}

// allows reports whether a list of choices has all the wanted ones. An empty list allows any.
func allows[T comparable](choices []T, wanted ...T) bool {
	return len(choices) == 0 || !slices.ContainsFunc(wanted, func(it T) bool { return !slices.Contains(choices, it) })
}

func toPEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}
