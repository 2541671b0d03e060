package capwasm

import (
	"maps"
	"slices"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Operator is the operator of a requirement on a label or a field.
type Operator string

const (
	In           Operator = "In"           // it has one of the values
	NotIn        Operator = "NotIn"        // it has none of the values, or is absent
	Exists       Operator = "Exists"       // it is present
	DoesNotExist Operator = "DoesNotExist" // it is absent
)

// LabelSelector selects objects by their labels. All requirements must be met, so an empty selector
// selects everything.
type LabelSelector struct {
	_                struct{}           `schema:"{\"x-kubernetes-map-type\": \"atomic\"}"`
	MatchLabels      map[string]string  `json:"matchLabels,omitempty" doc:"Labels that must have exactly these values."`
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty" doc:"Further tests of labels."`
}

// LabelRequirement is a requirement on one label.
type LabelRequirement struct {
	Key      string   `json:"key" doc:"The label to test."`
	Operator Operator `json:"operator" doc:"In, NotIn, Exists or DoesNotExist."`
	Values   []string `json:"values,omitempty" doc:"At least one for In and NotIn, and none for the others."`
}

// requirements returns the requirements in a fixed order, so that equal selectors share one
// subscription.
func (s LabelSelector) requirements() []LabelRequirement {
	var tests []LabelRequirement
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		tests = append(tests, LabelRequirement{key, In, []string{s.MatchLabels[key]}})
	}
	return append(tests, s.MatchExpressions...)
}

var operators = map[Operator]host.Operator{In: host.In, NotIn: host.NotIn, Exists: host.Exists, DoesNotExist: host.DoesNotExist}

func newFilter(what, key string, operator Operator, values []string) (filter host.Filter, err error) {
	lowered, known := operators[operator]
	switch takesValues := operator == In || operator == NotIn; {
	case !known:
		err = NoRetry("InvalidSelector", "the selector for %s %q has the operator %q; use In, NotIn, Exists or DoesNotExist", what, key, operator)
	case takesValues && len(values) == 0:
		err = NoRetry("InvalidSelector", "the selector for %s %q needs values for %s", what, key, operator)
	case !takesValues && len(values) > 0:
		err = NoRetry("InvalidSelector", "the selector for %s %q takes no values for %s", what, key, operator)
	}
	return host.Filter{Key: key, Operator: lowered, Values: slices.Clone(values)}, err
}

// labelFilter rejects a requirement that Kubernetes would reject. A CRD's schema does not catch
// these.
func labelFilter(key string, operator Operator, values []string) (host.Filter, error) {
	filter, err := newFilter("label", key, operator, values)
	if err != nil {
		return filter, err
	}
	if !isLabelKey(key) {
		return filter, NoRetry("InvalidSelector", "the selector for label %q names no valid label", key)
	}
	for _, value := range values {
		if value != "" && !isLabelName(value) {
			return filter, NoRetry("InvalidSelector", "the selector for label %q has the value %q, which no label can have", key, value)
		}
	}
	return filter, nil
}

func isLabelKey(key string) bool {
	prefix, name, hasPrefix := strings.Cut(key, "/")
	if !hasPrefix {
		return isLabelName(key)
	}
	for part := range strings.SplitSeq(prefix, ".") {
		if !isWord(part, "-") || part != strings.ToLower(part) {
			return false
		}
	}
	return len(prefix) <= 253 && isLabelName(name)
}

func isLabelName(name string) bool { return len(name) <= 63 && isWord(name, "-_.") }

// isWord allows letters and digits, with the characters of inner between them.
func isWord(word, inner string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return word != "" && strings.Trim(word, inner) == word && strings.Trim(word, plain+inner) == ""
}
