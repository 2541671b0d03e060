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

// foreignSecretUse records that a namespace has used a Secret of another namespace.
type foreignSecretUse struct{ namespace, secret string }

func isOnSecrets(q host.Query) bool { return q.Group == "" && q.Kind == "Secret" && !q.Workload }

// hides reports whether a read leaves an object out, because the subject's namespace may not use
// it.
func (p *pass) hides(verb capwasm.Verb, q host.Query, e *entry) bool {
	if isOnSecrets(q) {
		return verb == capwasm.VerbList && !p.mayUse(e) && !p.namesExplicitly(verb, q, e.key)
	}
	return q.OnlyShared && !q.Workload && !p.mayUse(e)
}

func (p *pass) mayUse(e *entry) bool {
	ours, owner := p.namespace(), e.text("metadata.namespace")
	list, hasList := patch.At(e.tree, "metadata", "annotations", allowedNamespaces).(string)
	selector, hasSelector := patch.At(e.tree, "metadata", "annotations", allowedSelector).(string)
	switch {
	case ours == "" || owner == ours:
		return true
	case owner == "" && !hasList && !hasSelector, owner != "" && p.allowsCrossNamespace():
		return true
	}
	return includes(strings.Fields(strings.ReplaceAll(list, ",", " ")), ours) || p.isSelectedBy(selector)
}

// checkShared refuses access to another namespace's Secret unless it is shared, or the subject is
// being deleted and its namespace has used the Secret before.
func (p *pass) checkShared(verb capwasm.Verb, q host.Query, key string) error {
	ours := p.namespace()
	if owner, _ := splitKey(key); !isOnSecrets(q) || ours == "" || owner == ours {
		return nil
	}
	secret := p.Management.find("Secret", key)
	isShared := verb != capwasm.VerbCreate && secret != nil && p.mayUse(secret)
	if isShared || p.allowsCrossNamespace() || p.namesExplicitly(verb, q, key) {
		p.usedForeignSecrets[foreignSecretUse{ours, key}] = true
		return nil
	}
	if (verb == capwasm.VerbGet || verb == capwasm.VerbPatch) && p.phase == host.Deleting && p.usedForeignSecrets[foreignSecretUse{ours, key}] {
		return nil
	}
	p.result.BackendUnavailable = true
	return refusal(capwasm.CodeNotGranted, "the Secret %s does not exist, or is not shared with the namespace %s; "+
		"its owner can add %[2]s to its annotation %s", key, ours, allowedNamespaces)
}

// namesExplicitly reports whether a rule lists this namespace explicitly and, except for a create, this
// object's name too.
func (p *pass) namesExplicitly(verb capwasm.Verb, q host.Query, key string) bool {
	namespace, name := splitKey(key)
	return slices.ContainsFunc(p.rules(verb, q), func(rule capwasm.Rule) bool {
		return slices.Contains(rule.Namespaces, namespace) && (verb == capwasm.VerbCreate || slices.Contains(rule.ResourceNames, name))
	})
}

func (p *pass) allowsCrossNamespace() bool {
	return fmt.Sprint(p.Management.parse(string(p.settings))["crossNamespace"]) == "true"
}

// isSelectedBy reports whether the subject's namespace matches a selector. It supports only
// key=value requirements.
func (p *pass) isSelectedBy(selector string) bool {
	namespace := p.Management.find("Namespace", p.namespace())
	return namespace != nil && !slices.ContainsFunc(strings.Split(selector, ","), func(requirement string) bool {
		key, value, isEquation := strings.Cut(requirement, "=")
		return !isEquation || patch.At(namespace.tree, "metadata", "labels", strings.TrimSpace(key)) != strings.TrimSpace(value)
	})
}
