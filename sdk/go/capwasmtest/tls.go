package capwasmtest

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

var (
	// padding is what an editor or a YAML block may have put in front of a line.
	padding            = regexp.MustCompile(`(?m)^[\x{feff} \t]+`)
	fingerprintPattern = regexp.MustCompile(`^(?:sha256fingerprint=|certificate_fingerprint|sha256)?([0-9a-f]{64})$`)
)

// tlsOptions are those of a request, as the real host understands them.
type tlsOptions struct {
	serverName  string
	clientChain []*x509.Certificate
	authorities []*x509.Certificate
	pins        []string
	insecure    bool
}

func parseTLSOptions(sent host.Request, target *url.URL) (options tlsOptions, _ error) {
	hasClientCertificate := sent.ClientCertificate != "" || sent.ClientKey != ""
	hasPin := sent.PinnedCertificate != ""
	options = tlsOptions{
		serverName:  cmp.Or(strings.TrimSpace(sent.ServerName), target.Hostname()),
		clientChain: parseCertificates(sent.ClientCertificate),
		authorities: parseCertificates(sent.CA),
		pins:        parsePin(sent.PinnedCertificate),
		insecure:    sent.Insecure,
	}
	switch {
	case target.Scheme != "https" && (hasClientCertificate || hasPin || sent.ServerName != ""):
		return options, errors.New("a client certificate, a server name or a pinned certificate needs an https URL")
	case hasPin && (sent.CA != "" || sent.Insecure):
		return options, errors.New("a request with a pinned certificate cannot also trust a CA or skip verification")
	case hasPin && options.pins == nil:
		return options, errors.New("the pinned certificate is neither a PEM certificate nor a SHA-256 fingerprint")
	case hasClientCertificate:
		if _, err := tls.X509KeyPair(unpadded(sent.ClientCertificate), unpadded(sent.ClientKey)); err != nil {
			return options, fmt.Errorf("the client certificate and the client key are not a pair: %w", err)
		}
	}
	return options, nil
}

// verify checks a server's certificate, if it has one. There are no system authorities.
func (o tlsOptions) verify(chain []*x509.Certificate, now time.Time) error {
	if chain == nil || o.insecure {
		return nil
	}
	if o.pins != nil {
		if found := fingerprint(chain[0]); !slices.Contains(o.pins, found) {
			return fmt.Errorf("the server's certificate is not the pinned one; its SHA-256 fingerprint is %s", found)
		}
		return nil
	}
	// Go accepts this, and the real host does not.
	if chain[0].IsCA {
		return errors.New("invalid peer certificate: the server presents a CA's certificate as its own")
	}
	_, err := chain[0].Verify(x509.VerifyOptions{
		DNSName: o.serverName, Roots: poolOf(o.authorities), Intermediates: poolOf(chain[1:]), CurrentTime: now,
	})
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return errors.New("invalid peer certificate: UnknownIssuer")
	} else if err != nil {
		return fmt.Errorf("invalid peer certificate: %w", err)
	}
	return nil
}

func unpadded(text string) []byte { return padding.ReplaceAll([]byte(text), nil) }

// parseCertificates returns nil if the text has no certificate, or a damaged one.
func parseCertificates(text string) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode(unpadded(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil
			}
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

func parsePin(text string) (fingerprints []string) {
	compact := strings.NewReplacer(":", "", " ", "").Replace(strings.TrimSpace(string(unpadded(text))))
	if match := fingerprintPattern.FindStringSubmatch(strings.ToLower(compact)); match != nil {
		return match[1:]
	}
	for _, certificate := range parseCertificates(text) {
		fingerprints = append(fingerprints, fingerprint(certificate))
	}
	return fingerprints
}

func fingerprint(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.Raw)
	return hex.EncodeToString(sum[:])
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
