package capwasmtest

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// Grant adds permissions, as an administrator would. Use it for optional permissions, for example.
func (h *Host) Grant(permissions capwasm.Permissions) {
	// Encoding turns Addresses and Nodes into their rules.
	var granted capwasm.Permissions
	if err := shape.Convert(permissions, &granted); err != nil {
		h.t.Fatal(err)
	}
	h.grants = append(h.grants, granted)
}

// impliedPermissions returns the permissions that a controller has on its own kind without declaring them.
func (c controller) impliedPermissions() capwasm.Permissions {
	kind := capwasm.Kind{Group: c.Group, Resource: c.Resource}
	rules := []capwasm.Rule{kind.Rule(capwasm.VerbGet, capwasm.VerbList)}
	if !c.ReadOnly {
		writes := kind.Rule(capwasm.VerbPatch)
		writes.Resources = append(writes.Resources, c.Resource+"/status")
		rules = append(rules, writes)
	}
	return capwasm.Permissions{Management: rules}
}

func (h *Host) granted(allows func(capwasm.Permissions) bool) bool {
	return slices.ContainsFunc(h.grants, allows)
}

// rules returns the granted rules that allow this verb on the query's resource.
func (p *pass) rules(verb capwasm.Verb, q host.Query) (rules []capwasm.Rule) {
	for _, grant := range p.grants {
		if q.Workload {
			rules = append(rules, grant.Workload...)
		} else {
			rules = append(rules, grant.Management...)
		}
	}
	subresource := strings.TrimSuffix("/"+q.Subresource, "/")
	return slices.DeleteFunc(rules, func(rule capwasm.Rule) bool {
		hasResource := slices.Contains(rule.Resources, q.Resource+subresource) || slices.Contains(rule.Resources, "*"+subresource)
		return !includes(rule.Verbs, verb) || !includes(rule.APIGroups, q.Group) || !hasResource
	})
}

// allows reports whether a rule covers the object of this key, or any object if that is empty.
func (p *pass) allows(verb capwasm.Verb, q host.Query, key string) bool {
	namespace, name := splitKey(key)
	isForeignSecret := isOnSecrets(q) && namespace != p.namespace()
	return slices.ContainsFunc(p.rules(verb, q), func(rule capwasm.Rule) bool {
		inNamespace := includes(rule.Namespaces, namespace) && namespace != "" || rule.Namespaces == nil && !isForeignSecret
		return key == "" || inNamespace && (rule.ResourceNames == nil || includes(rule.ResourceNames, name))
	})
}

func includes[T ~string](list []T, wanted T) bool {
	return slices.Contains(list, wanted) || slices.Contains(list, "*")
}

// originOf returns the origin with an explicit port.
func originOf(scheme, authority string) string {
	if !strings.Contains(authority[strings.LastIndex(authority, "]")+1:], ":") {
		authority += cmp.Or(map[string]string{"https": ":443"}[scheme], ":80")
	}
	return scheme + "://" + strings.ToLower(authority)
}

func parseOrigin(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	authority, _, _ := strings.Cut(rest, "/")
	return originOf(scheme, authority)
}

func coversURL(patterns []string, target *url.URL) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		literalBrackets := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(parseOrigin(pattern))
		matches, _ := path.Match(literalBrackets, originOf(target.Scheme, target.Host))
		return matches || pattern == "*"
	})
}

func refusal(code capwasm.Code, format string, args ...any) error {
	return &host.Error{Code: string(code), Message: fmt.Sprintf(format, args...)}
}

// pending returns the error that ends a pass with a wait.
func pending(reason, format string, args ...any) error {
	return &host.Error{Code: "pending", Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func hasCode(err error, code capwasm.Code) bool {
	failure, ok := err.(*host.Error)
	return ok && failure.Code == string(code)
}

func notGranted(what string) error {
	return refusal(capwasm.CodeNotGranted, "the plugin has no permission to %s", what)
}
