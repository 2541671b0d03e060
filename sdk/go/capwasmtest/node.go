package capwasmtest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

var nodes = host.Query{Kind: "Node", Version: "v1", Resource: "nodes", ClusterScoped: true, Workload: true}

type nodeSelector struct {
	Name   string
	Labels map[string]string
}

func (s nodeSelector) String() string {
	if s.Labels == nil {
		return "the name " + s.Name
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		pairs = append(pairs, key+"="+s.Labels[key])
	}
	return "the label " + strings.Join(pairs, " and ")
}

func (p *pass) SetNodeProviderID(node []byte, id string) error {
	var selector nodeSelector
	if err := json.Unmarshal(node, &selector); err != nil {
		return refusal(capwasm.CodeInvalid, "the choice of a Node: %v", err)
	}
	if id == "" || utf8.RuneCountInString(id) > 512 {
		return refusal(capwasm.CodeInvalid, "a provider ID has 1 to 512 characters")
	}
	found, err := p.readNodes(selector)
	var names []string
	for _, node := range found {
		names = append(names, node.text("metadata.name"))
	}
	switch {
	case hasCode(err, capwasm.CodeNotSent) && p.isReady():
		p.ReportBackendUnavailable()
		return err
	case hasCode(err, capwasm.CodeNotSent):
		return pending("WaitingForNode", "cannot read the workload cluster's Nodes: %v", err)
	case err != nil:
		return err
	case len(found) == 0:
		return pending("WaitingForNode", "no Node has %s", selector)
	case len(found) > 1:
		return pending("WaitingForNode", "several Nodes have %s: %s", selector, strings.Join(names, ", "))
	}
	switch current := found[0].text("spec.providerID"); current {
	case id:
		return nil
	case "":
		query := nodes
		query.Name = names[0]
		_, err := p.Patch(query, encode(p.t, nest("spec", nest("providerID", id))))
		return err
	default:
		return refusal(capwasm.CodeNotOwner, "Node %s has the provider ID %s, which cannot be changed to %s", names[0], current, id)
	}
}

func (p *pass) readNodes(selector nodeSelector) (found []*entry, _ error) {
	query := nodes
	if selector.Labels == nil {
		query.Name = selector.Name
		node, err := p.toEntry(p.Get(query))
		if node == nil {
			return nil, err
		}
		return []*entry{node}, nil
	}
	for key, value := range selector.Labels {
		query.LabelFilters = append(query.LabelFilters, host.Filter{Key: key, Operator: host.In, Values: []string{value}})
	}
	items, _, err := p.List(query)
	for _, item := range items {
		found = append(found, &entry{tree: p.Workload.parse(string(item))})
	}
	return found, err
}

func (p *pass) isReady() bool {
	return patch.At(p.subject.condition("Ready"), "status") == "True"
}
