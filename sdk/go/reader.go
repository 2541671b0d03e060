package capwasm

import "capwasm.cluster.x-k8s.io/capwasm/internal/host"

// Reader is a user of the management cluster, such as an agent on a machine, and what it may read.
type Reader struct {
	// User must be among [Permissions.Readers], or [Permissions.ClusterReaders].
	User string
	// Subject lets it get, list and watch the subject, by its name.
	Subject bool
	// Secrets are up to 16 of the subject's namespace that it may get. They need not exist yet,
	// and the plugin must be allowed to get them itself.
	Secrets []string
}

// SetReader gives the subject its one reader, in place of any earlier one, or with nil takes the
// right back. The right also ends with the subject, and when the plugin is uninstalled.
func (*Pass) SetReader(reader *Reader) error {
	return fromHost(host.Current().SetReader((*host.Reader)(reader)))
}
