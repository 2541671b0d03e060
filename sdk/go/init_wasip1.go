package capwasm

import (
	"log/slog"

	_ "capwasm.cluster.x-k8s.io/capwasm/internal/abi" // the exports
)

// This runs before Register, because some packages copy the default transport or logger while they
// initialise.
func init() {
	routeTransports()
	slog.SetDefault(slog.New(hostHandler{}))
}
