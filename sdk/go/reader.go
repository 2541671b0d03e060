package capwasm

import "capwasm.cluster.x-k8s.io/capwasm/internal/host"

// Reader is a user of the management cluster, such as an agent on a machine, and what it may read.
type Reader struct {
	// User must be among [Permissions.Readers], or [Permissions.ClusterReaders].
	User string
	// Subject lets the user get, list and watch the subject, by its name.
	Subject bool
	// Secrets names up to 16 Secrets in the subject's namespace that the user may get. They need
	// not exist yet, and the plugin must be allowed to get them itself.
	Secrets []string
}

// SetReader gives one user read access to the subject or to some of its namespace's Secrets. The
// call replaces any earlier reader, and passing no reader revokes the access. The access also ends
// when the subject is deleted or the plugin is uninstalled.
func (*Pass) SetReader(reader *Reader) error {
	return fromHost(host.Current().SetReader((*host.Reader)(reader)))
}
