package capwasmtest

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

const (
	markAnnotation    = "capwasm.cluster.x-k8s.io/mark"
	backendAnnotation = "capwasm.cluster.x-k8s.io/backend"
)

var notAlphanumeric = regexp.MustCompile("[^a-z0-9]")

// currentMark returns the stored mark, or the mark that the subject would get. A test can simulate
// a handover by storing another object's mark.
func (p *pass) currentMark() (mark host.Mark, stored bool) {
	metadata := p.metadata()
	if mark.Text, stored = metadata.Annotations[markAnnotation]; !stored {
		mark.Text = metadata.Namespace + "/" + metadata.Name + "/" + hash(metadata.UID)
	}
	_, rest, _ := strings.Cut(mark.Text, "/")
	name, _, _ := strings.Cut(rest, "/")
	label := notAlphanumeric.ReplaceAllString(name, "-")
	if label == "" || label[0] < 'a' {
		label = "m" + label
	}
	mark.Name = fmt.Sprintf("%.46s-%s", label, hash(mark.Text))
	return mark, stored
}

func (p *pass) Mark() (host.Mark, error) {
	defer p.lock()()
	mark, stored := p.currentMark()
	if stored {
		return mark, nil
	}
	if err := p.checkWritable(); err != nil {
		return host.Mark{}, err
	}
	p.Management.apply(p.subject, annotation(markAnnotation, mark.Text))
	return mark, nil
}

func (p *pass) CheckOwner(what, mark, providerID string) error {
	defer p.lock()()
	ours, _ := p.currentMark()
	var message string
	switch slash := strings.LastIndex(mark, "/"); {
	case mark == ours.Text || mark == ours.Name:
		return nil
	case strings.HasPrefix(mark, p.namespace()+"/"):
		message = fmt.Sprintf("%s belongs to %s, by its mark %s", what, mark[:slash], mark)
	case slash >= 0:
		message = what + " belongs to another namespace, by its mark"
	case mark != "":
		message = what + " has another object's mark"
	case providerID != "" && providerID == p.subject.text("spec.providerID"):
		return nil
	default:
		message = what + " has no mark, so somebody else has made it"
	}
	if p.phase == host.Deleting {
		p.record(host.Event{Warning: true, Reason: "NotOwner", Message: message + "; it is left as it is"})
	}
	return refusal(capwasm.CodeNotOwner, "%s", message)
}

func (p *pass) SetBackend(id string) error {
	defer p.lock()()
	if id == "" || utf8.RuneCountInString(id) > 512 {
		return refusal(capwasm.CodeInvalid, "the ID of a backend has 1 to 512 characters")
	}
	return p.stage(encode(p.t, annotation(backendAnnotation, id)))
}

func (p *pass) CheckBackend(id string) (bool, error) {
	defer p.lock()()
	backend, recorded := p.stagedAnnotation(backendAnnotation)
	if recorded && backend != id {
		p.result.BackendUnavailable = true
		return false, refusal(capwasm.CodeWrongBackend, "the backend that answers is %s, and not %s", id, backend)
	}
	return recorded, nil
}

func (p *pass) ReportBackendUnavailable() {
	defer p.lock()()
	p.result.BackendUnavailable = true
}

func annotation(key string, value any) patch.Object {
	return nest("metadata", nest("annotations", nest(key, value)))
}

func hash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
