package capwasm

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// CRD is a definition for "capwasm crds" to print. The running host uses whichever CRD is
// installed. Get one from [NewCRD], and adjust its fields.
type CRD struct {
	// Role adds the contract's fields, labels and columns, if it is an infrastructure role.
	Role Role
	// Template, unless it is empty, also generates the CRD of the kind's template.
	Template Template
	// ShortNames are abbreviations for kubectl.
	ShortNames []string
	// Labels are the labels of the CRD itself.
	Labels map[string]string
	// Columns are added to "kubectl get". Age is always there.
	Columns []Column

	kind Kind
	// schema is a function, because the plugin is built again for every pass and only Describe
	// needs the schema.
	schema func() (shape.Schema, error)
}

// Template says whether the spec of a kind's template may change.
type Template string

const (
	TemplateMutable   Template = "mutable"   // the API server accepts changes
	TemplateImmutable Template = "immutable" // the API server refuses changes
)

// Column is a column of "kubectl get".
type Column struct {
	// Name is the column's heading.
	Name string `json:"name"`
	// Type is string, boolean, integer, number or date.
	Type string `json:"type"`
	// JSONPath selects the value, as in ".status.ready".
	JSONPath string `json:"jsonPath"`
	// Priority, if it is above zero, shows the column only with "-o wide".
	Priority int `json:"priority,omitzero"`
}

// NewCRD returns the CRD of the kind that T models. The package's overview lists the struct
// tags that shape its schema.
func NewCRD[T Resource](kind Kind) *CRD {
	return &CRD{kind: kind, schema: func() (shape.Schema, error) {
		schema, err := shape.SchemaOf(reflect.TypeFor[T]())
		if err != nil {
			return nil, err
		}
		properties, _ := schema["properties"].(shape.Schema)
		delete(properties, "metadata")
		// A status is written one field at a time, so none of its fields can be required.
		requireNothing(properties["status"])
		if required, ok := schema["required"].([]string); ok {
			schema["required"] = slices.DeleteFunc(required, func(name string) bool { return name == "status" })
		}
		return schema, nil
	}}
}

// requireNothing makes every nested field optional. It skips list items, which are written whole.
func requireNothing(property any) {
	schema, _ := property.(shape.Schema)
	delete(schema, "required")
	properties, _ := schema["properties"].(shape.Schema)
	for _, member := range properties {
		requireNothing(member)
	}
}

// providerCRD returns a CRD whose spec is of type P. The host adds the status fields.
func providerCRD[P, Status any](kind Kind, role Role) *CRD {
	return &CRD{kind: kind, Role: role, schema: func() (shape.Schema, error) {
		spec, err := shape.SchemaOf(reflect.TypeFor[P]())
		if err != nil {
			return nil, fmt.Errorf("spec: %w", err)
		}
		status, err := shape.SchemaOf(reflect.TypeFor[Status]())
		if err != nil {
			return nil, err
		}
		status["description"] = "What the provider has seen."
		schema := shape.Schema{"type": "object", "properties": shape.Schema{"spec": spec, "status": status}}
		if description, ok := spec["description"]; ok {
			schema["description"] = description
		}
		if spec["required"] != nil {
			schema["required"] = []string{"spec"}
		}
		return schema, nil
	}}
}

func (c *CRD) describe() (any, error) {
	if c.schema == nil {
		return nil, errors.New("a CRD must come from NewCRD")
	}
	schema, err := c.schema()
	if err != nil {
		return nil, fmt.Errorf("the schema of %s: %w", c.kind.Name, err)
	}
	return struct {
		Group         string            `json:"group"`
		Version       string            `json:"version"`
		Kind          string            `json:"kind"`
		Resource      string            `json:"resource"`
		Role          Role              `json:"role"`
		ClusterScoped bool              `json:"clusterScoped"`
		Schema        shape.Schema      `json:"schema"`
		Template      Template          `json:"template,omitempty"`
		ShortNames    []string          `json:"shortNames,omitempty"`
		Labels        map[string]string `json:"labels,omitempty"`
		Columns       []Column          `json:"columns,omitempty"`
	}{
		c.kind.Group, c.kind.Version, c.kind.Name, c.kind.resource(), cmp.Or(c.Role, RolePlain),
		c.kind.ClusterScoped, schema, c.Template, c.ShortNames, c.Labels, c.Columns,
	}, nil
}
