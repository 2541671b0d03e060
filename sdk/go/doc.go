// Package capwasm is for writing Cluster API providers, and other controllers, that run as
// plugins of the capwasm host.
//
// A plugin is a main package that calls [Register] from init. A [MachineProvider] or a
// [ClusterProvider] turns a spec into infrastructure, and a [Reconciler] handles any kind.
// Each pass over an object runs in a fresh instance, and runs again when something that it
// read changes. It ends with nil when all is done, with [Wait] or [Poll], or with a failure.
//
// For a change in the backend that takes effect later, see [Operation]. Passes can also keep
// [Pass.State], take a [Pass.Lock], share a [Fetch] and call [Pass.ClaimAddress].
//
// net/http's clients and transports send through the host; see [Transport]. Packages log and
// log/slog write to the host's log. Package capwasmtest runs a plugin natively.
//
// # Struct tags
//
// A CRD's schema comes from a type as encoding/json sees it. A field is required unless it is
// a pointer, has a default, is omitempty or omitzero, or is in the status outside a list.
//
//	doc:"The disk image."  the description
//	default:"2"            the value if absent; JSON, except that strings need no quotes
//	enum:"ssd,hdd"         the allowed values, also of a list's items
//	minimum:"1"            likewise maximum, multipleOf, minLength, maxLength, minItems,
//	                       maxItems, minProperties, maxProperties, pattern and format
//	schema:"{…}"           further keywords in JSON, such as x-kubernetes-validations
//
// The tags of a field "_ struct{}" are about the struct itself. A type with an UnmarshalJSON
// method, and any, admit every value.
package capwasm
