package capwasmtest

import (
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

const maxReaderSecrets = 16

// Reader returns the reader that a pass has set for this object. It returns nil if there is none,
// or if the object no longer exists.
func (h *Host) Reader(kind, key string) *capwasm.Reader {
	return h.readers[h.Management.find(kind, key)]
}

func (p *pass) SetReader(wanted *host.Reader) (err error) {
	defer p.lock()()
	var users []string
	for _, grant := range p.grants {
		if p.namespace() == "" {
			users = append(users, grant.ClusterReaders...)
		} else {
			users = append(users, grant.Readers...)
		}
	}
	switch {
	case wanted != nil && len(wanted.Secrets) > maxReaderSecrets:
		return refusal(capwasm.CodeTooLarge, "a reader may get %d Secrets", maxReaderSecrets)
	case wanted != nil && len(wanted.Secrets) > 0 && p.namespace() == "":
		return refusal(capwasm.CodeInvalid, "the subject has no namespace, so its reader can get no Secret")
	case len(users) == 0:
		return notGranted("set a reader")
	}

	delete(p.readers, p.subject)
	if wanted == nil {
		return nil
	}
	covers := func(pattern string) bool {
		start, isPrefix := strings.CutSuffix(pattern, "*")
		return pattern == wanted.User || isPrefix && strings.HasPrefix(wanted.User, start)
	}
	if !slices.ContainsFunc(users, covers) {
		return notGranted("set the reader " + wanted.User)
	}
	reader := &capwasm.Reader{User: wanted.User, Subject: wanted.Subject}
	for _, name := range wanted.Secrets {
		key := joinKey(p.namespace(), name)
		if p.allows(capwasm.VerbGet, host.Query{Kind: "Secret", Resource: "secrets"}, key) {
			reader.Secrets = append(reader.Secrets, name)
		} else if err == nil {
			err = notGranted("get Secret " + key)
		}
	}
	if reader.Subject || len(reader.Secrets) > 0 {
		p.readers[p.subject] = reader
	}
	return err
}
