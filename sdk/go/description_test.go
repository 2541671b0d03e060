package capwasm_test

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

type withSpec[Spec any] struct {
	capwasm.Object
	Spec   Spec                `json:"spec"`
	Status struct{ Count int } `json:"status"`
}

func schemaOf[Spec any]() (string, error) {
	capwasm.Register(func(struct{}) (*capwasm.Plugin, error) {
		return &capwasm.Plugin{CRDs: []*capwasm.CRD{capwasm.NewCRD[*withSpec[Spec]](rackKind)}}, nil
	})
	data, err := host.Registered.Describe([]byte(`{}`))
	if err != nil {
		return "", err
	}
	var description struct {
		Kinds []struct{ Schema json.RawMessage }
	}
	err = json.Unmarshal(data, &description)
	return string(description.Kinds[0].Schema), err
}

func TestASchemaComesFromTypesAndTags(t *testing.T) {
	type Common struct {
		Image string `json:"image" pattern:"^\\w+$" minLength:"1"`
	}
	type Spec struct {
		_ struct{} `doc:"A rack."`
		Common
		Port    uint16            `json:"port" default:"80" minimum:"1"`
		Disks   []string          `json:"disks,omitempty" enum:"ssd, 7" default:"[\"ssd\"]"`
		Tags    map[string]*bool  `json:"tags,omitempty"`
		Since   *time.Time        `json:"since"`
		Address netip.Addr        `json:"address,omitzero"`
		Key     []byte            `json:"key,omitempty"`
		Size    json.RawMessage   `json:"size,omitempty" schema:"{\"x-kubernetes-int-or-string\": true}"`
		Extra   map[string]any    `json:"extra,omitempty"`
		Next    *Spec             `json:"next"`
		Skipped map[string]func() `json:"-"`
	}
	equalJSON(t, must(schemaOf[Spec]()), `{"type": "object", "required": ["spec"], "properties": {
		"status": {"type": "object", "properties": {"Count": {"type": "integer", "format": "int64"}}},
		"spec": {"type": "object", "description": "A rack.", "required": ["image"], "properties": {
			"image": {"type": "string", "pattern": "^\\w+$", "minLength": 1},
			"port": {"type": "integer", "default": 80, "minimum": 1, "maximum": 65535},
			"disks": {"type": "array", "default": ["ssd"], "items": {"type": "string", "enum": ["ssd", "7"]}},
			"tags": {"type": "object", "additionalProperties": {"type": "boolean"}},
			"since": {"type": "string", "format": "date-time"},
			"address": {"type": "string"},
			"key": {"type": "string", "format": "byte"},
			"size": {"x-kubernetes-int-or-string": true},
			"extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
			"next": {"x-kubernetes-preserve-unknown-fields": true}
		}}
	}}`)
}

func TestAMistakeInATypeNamesItsField(t *testing.T) {
	for want, schema := range map[string]func() (string, error){
		"Rack: spec: N: tag default: expected a number": schemaOf[struct {
			N int `default:"two"`
		}],
		`N: tag minimum: "one" is no number`: schemaOf[struct {
			N int `minimum:"one"`
		}],
		"C: JSON has no chan int": schemaOf[struct{ C chan int }],
	} {
		if _, err := schema(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

type settings struct {
	Port    uint16        `json:"port" default:"443"`
	Strict  bool          `json:"strict" default:"true"`
	Token   string        `json:"token"`
	Zones   []string      `json:"zones"`
	Timeout time.Duration `json:"timeout" default:"90s"`
	Gateway netip.Addr    `json:"gateway"`
	Quota   *struct {
		Bytes int64 `json:"bytes"`
	} `json:"quota"`
}

func readSettings(text string) (read settings, _ error) {
	capwasm.Register(func(s settings) (*capwasm.Plugin, error) {
		read = s
		return &capwasm.Plugin{}, nil
	})
	_, err := host.Registered.Describe([]byte(text))
	return read, err
}

func TestSettingsTakeTheTypeThatIsAskedOfThem(t *testing.T) {
	equal(t, must(readSettings(`{}`)), settings{Port: 443, Strict: true, Timeout: 90 * time.Second})

	read := must(readSettings(`{"port": " 8080\n", "strict": "false", "token": 12345678901234567890, "zones": "[\"a\", 2]",
		"timeout": "1m\n", "gateway": "10.0.0.1", "quota": {"bytes": "9007199254740993"}}`))
	equal(t, read.Quota.Bytes, 9007199254740993)
	read.Quota = nil
	equal(t, read, settings{8080, false, "12345678901234567890", []string{"a", "2"}, time.Minute, netip.MustParseAddr("10.0.0.1"), nil})
}

func TestABadSettingIsNamedButNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		`{"port": "hunter2"}`:    "setting `port`: expected a number that fits uint16",
		`{"port": 70000}`:        "setting `port`: expected a number that fits uint16",
		`{"strict": "hunter2"}`:  "setting `strict`: expected true or false",
		`{"timeout": "hunter2"}`: "setting `timeout`: expected a duration, such as 90s",
		`{"gateway": "hunter2"}`: "setting `gateway`: expected a valid netip.Addr",
		`{"zones": "hunter2"}`:   "setting `zones`: expected a list",
		`{"quota": {"Bytes":1}}`: "setting `quota`: unknown setting `Bytes`; there are: bytes",
	} {
		if _, err := readSettings(text); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestReadersAndTheScopeOfProviderIDsReachTheDescription(t *testing.T) {
	nothing := func(context.Context, *capwasm.Pass, *Rack) error { return nil }
	controller := capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{Reconcile: nothing})
	controller.ProviderIDsPerNamespace = true
	permissions := capwasm.Permissions{Readers: []string{"a"}, ClusterReaders: []string{"b"}}
	load(t, capwasm.Plugin{Controllers: []*capwasm.Controller{controller}, Permissions: permissions})
	description := string(must(host.Registered.Describe([]byte(`{}`))))
	mentions(t, description, `"providerIdsPerNamespace":true`)
	mentions(t, description, `"readers":["a"],"clusterReaders":["b"]`)
}
