package capwasm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// SecretKind is the kind that [Secret] models.
var SecretKind = Kind{Version: "v1", Name: "Secret"}

// SecretRef names a Secret, in a spec.
type SecretRef struct {
	Name      string `json:"name" doc:"The Secret's name."`
	Namespace string `json:"namespace,omitempty" doc:"The Secret's namespace, if not that of this object."`
}

// Read reads the Secret, which needs the permission to get it. If it does not exist, this fails
// with the reason SecretNotFound, and the subject gets another pass when it is created. That error
// is deliberately not [ErrNotFound], which a Delete might take to mean that its machine is gone.
func (r SecretRef) Read(ctx context.Context) (*Secret, error) {
	secret, err := NewClient[*Secret](SecretKind).Namespace(r.Namespace).Fields("type", "data").Get(ctx, r.Name)
	if errors.Is(err, ErrNotFound) {
		return nil, NoRetry("SecretNotFound", "%s", err.Error())
	}
	return secret, err
}

// Trimmed reads the Secret, and returns [Secret.Trimmed] of each of these keys.
func (r SecretRef) Trimmed(ctx context.Context, keys ...string) (map[string]string, error) {
	secret, err := r.Read(ctx)
	if err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for _, key := range keys {
		if texts[key], err = secret.Trimmed(key); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// Secret is a Kubernetes Secret. Printing it shows its keys only.
type Secret struct {
	Object
	// Type is "Opaque" unless set.
	Type string `json:"type,omitempty"`
	// Data holds the values, decoded from base64.
	Data map[string][]byte `json:"data,omitempty"`
}

// Text returns the exact text under a key. It fails with the reason InvalidSecret if the key is
// missing or its value is not UTF-8.
func (s *Secret) Text(key string) (string, error) {
	value, ok := s.Data[key]
	if !ok {
		return "", NoRetry("InvalidSecret", "key %s of Secret %s is missing", key, s.Name)
	}
	if !utf8.Valid(value) {
		return "", NoRetry("InvalidSecret", "key %s of Secret %s is not UTF-8", key, s.Name)
	}
	return string(value), nil
}

// Trimmed returns the text under a key, without any byte order mark or whitespace around it. Use it
// for tokens and URLs, which often come with a final newline. It fails as [Secret.Text] does.
func (s *Secret) Trimmed(key string) (string, error) {
	text, err := s.Text(key)
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }), err
}

// Optional works like [Secret.Trimmed], but returns an empty string if the key is missing.
func (s *Secret) Optional(key string) (string, error) {
	if _, ok := s.Data[key]; !ok {
		return "", nil
	}
	return s.Trimmed(key)
}

// String returns the Secret's name and keys, and never its values.
func (s Secret) String() string {
	return fmt.Sprintf("Secret %s with the keys %v", s.Key(), slices.Sorted(maps.Keys(s.Data)))
}
