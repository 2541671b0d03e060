//! Pairs Machines with their Nodes by provider ID.
