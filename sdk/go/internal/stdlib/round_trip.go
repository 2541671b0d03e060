// Package stdlib reaches the two parts of Go's standard library that the SDK needs and that have no
// public interface: the requests of every http.Transport, and the certificates of an x509.CertPool.
// It checks what it finds, so that a release of Go with another layout gives an error.
package stdlib

import (
	"errors"
	"net/http"
	"reflect"
	"unsafe"
)

// methodTable has the layout of the runtime's table for a type and an interface with one method.
// The program has one such table for each pair.
type methodTable struct {
	inter, concrete unsafe.Pointer
	hash            uint32
	method          uintptr
}

// ReplaceRoundTrip makes every call of an *http.Transport through an [http.RoundTripper] go to
// replacement, which must be a top-level function. That covers every [http.Client]. A call on the
// concrete type is not affected, so replacement can make one.
func ReplaceRoundTrip(replacement func(*http.Transport, *http.Request) (*http.Response, error)) error {
	var transport http.RoundTripper = (*http.Transport)(nil)
	table := *(**methodTable)(unsafe.Pointer(&transport))
	if table.method != reflect.ValueOf((*http.Transport).RoundTrip).Pointer() {
		return errors.New("this release of Go has method tables that the SDK does not know")
	}
	if err := makeWritable(&table.method); err != nil {
		return err
	}
	table.method = reflect.ValueOf(replacement).Pointer()
	return nil
}
