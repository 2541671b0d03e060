//! Bootstrap tokens and certificates for the agents of brought hosts.
