package host

import "time"

// Phase, Operator, Level and Ending are numbered as in the WIT.
type (
	Phase    uint32
	Operator uint32
	Level    uint32
	Ending   uint32
)

const (
	Normal Phase = iota
	Deleting
	Paused
)

const (
	In Operator = iota
	NotIn
	Exists
	DoesNotExist
)

const (
	LevelDebug Level = iota
	LevelInfo
	LevelWarn
	LevelError
)

const (
	Done Ending = iota
	Waiting
	Failed
)

// Outcome is how a pass ended.
type Outcome struct {
	Ending          Ending
	Reason, Message string
	Delay           *time.Duration // of a wait
	Retry           bool           // of a failure
}

// Error is a failed call.
type Error struct {
	Code, Message string
	Status        int
	Reason        string
}

func (e *Error) Error() string { return e.Message }

// Query describes the objects that a call applies to. Empty fields are unset.
type Query struct {
	Group, Version, Kind string
	Resource             string // only the fake host needs it
	ClusterScoped        bool   // only the fake host needs it
	Namespace, Name      string
	AllNamespaces        bool
	Workload, Live       bool
	OnlyShared           bool
	LabelFilters         []Filter
	FieldFilters         []Filter // with values in JSON
	Fields               []string
	Limit                uint32
	Cursor               string
	Subresource          string
	UID, ResourceVersion string
}

// Edit holds the part of an object that a plugin models, in JSON, before and after its edits.
type Edit struct{ Before, After []byte }

// Filter tests a label or a field.
type Filter struct {
	Key      string
	Operator Operator
	Values   []string
}

// Pair is a header, an attribute or an address.
type Pair struct{ Key, Value string }

type Bootstrap struct {
	Data   []byte
	Format string
}

type Mark struct{ Text, Name string }

type Reader struct {
	User    string
	Subject bool
	Secrets []string
}

type Condition struct{ Type, Status, Reason, Message, Severity string }

type FailureDomain struct {
	Name         string
	ControlPlane bool
	Attributes   []Pair
}

type Event struct {
	Warning         bool
	Reason, Message string
}

type Request struct {
	Method, URL string
	Headers     []Pair
	Body        []byte
	Timeout     time.Duration // zero for the host's default
	CA          string
	OnlyCA      bool
	Insecure    bool

	ClientCertificate, ClientKey string
	ServerName                   string
	PinnedCertificate            string
}

type Response struct {
	Status       int
	ReasonPhrase string
	Headers      []Pair
	Body         []byte
}
