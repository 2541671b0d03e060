package stdlib

import (
	"crypto/x509"
	"errors"
	"reflect"
)

var errUnknownPool = errors.New("this release of Go has certificate pools that the SDK cannot read")

// Certificates returns what a pool holds, and whether it also stands for the system's authorities.
func Certificates(pool *x509.CertPool) (certificates []*x509.Certificate, hasSystem bool, _ error) {
	fields := reflect.ValueOf(pool).Elem()
	isSystem, entries := field[bool](fields, "systemPool"), fields.FieldByName("lazyCerts")
	if isSystem == nil || entries.Kind() != reflect.Slice {
		return nil, false, errUnknownPool
	}
	for i := range entries.Len() {
		get := field[func() (*x509.Certificate, error)](entries.Index(i), "getCert")
		constraint := field[func([]*x509.Certificate) error](entries.Index(i), "constraint")
		if get == nil || constraint == nil {
			return nil, false, errUnknownPool
		}
		if *constraint != nil {
			return nil, false, errors.New("a certificate has a constraint, which the host cannot call")
		}
		certificate, err := (*get)()
		if err != nil {
			return nil, false, err
		}
		certificates = append(certificates, certificate)
	}
	return certificates, *isSystem, nil
}

// field returns a pointer to an unexported field, or nil if there is none of that name and type.
func field[T any](value reflect.Value, name string) *T {
	if value.Kind() != reflect.Struct {
		return nil
	}
	found := value.FieldByName(name)
	if !found.IsValid() || found.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(found.Addr().UnsafePointer())
}
