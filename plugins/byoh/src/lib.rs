//! Machines on hosts that you bring, enrolled by their agents.
