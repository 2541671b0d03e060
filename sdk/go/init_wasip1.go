package capwasm

import (
	"log/slog"

	_ "capwasm.cluster.x-k8s.io/capwasm/internal/abi" // the exports
)

// This is earlier than Register, for packages that take their copies while they initialise.
func init() {
	routeDefaultTransport()
	slog.SetDefault(slog.New(hostHandler{}))
}
