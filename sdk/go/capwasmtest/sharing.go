package capwasmtest

import (
	"fmt"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

const (
	allowedNamespaces = "capwasm.cluster.x-k8s.io/allowed-namespaces"
	allowedSelector   = "capwasm.cluster.x-k8s.io/allowed-namespace-selector"
)

// loan says that a namespace has used a Secret of another.
type loan struct{ namespace, secret string }

func isOnSecrets(q host.Query) bool { return q.Group == "" && q.Kind == "Secret" && !q.Workload }

// hides reports whether a read leaves an object out, because it is not open to the subject's namespace.
func (p *pass) hides(verb capwasm.Verb, q host.Query, e *entry) bool {
	if isOnSecrets(q) {
		return verb == capwasm.VerbList && !p.isOpen(e) && !p.spellsOut(verb, q, e.key)
	}
	return q.OnlyShared && !q.Workload && !p.isOpen(e)
}

func (p *pass) isOpen(e *entry) bool {
	ours, owner := p.namespace(), e.text("metadata.namespace")
	list, hasList := patch.At(e.tree, "metadata", "annotations", allowedNamespaces).(string)
	selector, hasSelector := patch.At(e.tree, "metadata", "annotations", allowedSelector).(string)
	switch {
	case ours == "" || owner == ours:
		return true
	case owner == "" && !hasList && !hasSelector, owner != "" && p.opensAll():
		return true
	}
	return includes(strings.Fields(strings.ReplaceAll(list, ",", " ")), ours) || p.isSelectedBy(selector)
}

// checkShared refuses another namespace's Secret unless it is shared, or a deletion still needs it.
func (p *pass) checkShared(verb capwasm.Verb, q host.Query, key string) error {
	ours := p.namespace()
	if owner, _ := splitKey(key); !isOnSecrets(q) || ours == "" || owner == ours {
		return nil
	}
	secret := p.Management.find("Secret", key)
	isShared := verb != capwasm.VerbCreate && secret != nil && p.isOpen(secret)
	if isShared || p.opensAll() || p.spellsOut(verb, q, key) {
		p.loans[loan{ours, key}] = true
		return nil
	}
	if (verb == capwasm.VerbGet || verb == capwasm.VerbPatch) && p.phase == host.Deleting && p.loans[loan{ours, key}] {
		return nil
	}
	p.result.BackendUnavailable = true
	return refusal(capwasm.CodeNotGranted, "the Secret %s does not exist, or is not shared with the namespace %s; "+
		"its owner can add %[2]s to its annotation %s", key, ours, allowedNamespaces)
}

// spellsOut reports whether a rule names this namespace and, for what exists already, this object.
func (p *pass) spellsOut(verb capwasm.Verb, q host.Query, key string) bool {
	namespace, name := splitKey(key)
	return slices.ContainsFunc(p.rules(verb, q), func(rule capwasm.Rule) bool {
		return slices.Contains(rule.Namespaces, namespace) && (verb == capwasm.VerbCreate || slices.Contains(rule.ResourceNames, name))
	})
}

func (p *pass) opensAll() bool {
	return fmt.Sprint(p.Management.parse(string(p.settings))["crossNamespace"]) == "true"
}

// isSelectedBy knows only requirements of the form key=value.
func (p *pass) isSelectedBy(selector string) bool {
	namespace := p.Management.find("Namespace", p.namespace())
	return namespace != nil && !slices.ContainsFunc(strings.Split(selector, ","), func(requirement string) bool {
		key, value, isEquation := strings.Cut(requirement, "=")
		return !isEquation || patch.At(namespace.tree, "metadata", "labels", strings.TrimSpace(key)) != strings.TrimSpace(value)
	})
}
