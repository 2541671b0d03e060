package stdlib

import (
	"crypto/x509"
	"reflect"
	_ "unsafe" // for go:linkname
)

//go:linkname systemRoots crypto/x509.systemRoots
var systemRoots *x509.CertPool

// A plugin has no files, so x509.SystemCertPool returns an empty pool. This flags it as macOS's is
// flagged, so that a copy of it stands for the authorities of the host's system.
func init() {
	if _, err := x509.SystemCertPool(); err != nil {
		return
	}
	if isSystem := field[bool](reflect.ValueOf(systemRoots).Elem(), "systemPool"); isSystem != nil {
		*isSystem = true
	}
}
