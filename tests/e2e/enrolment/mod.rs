//! The byoh-enrolment plugin, with real bootstrap tokens and a real signer.

mod approval;
mod tokens;
mod world;
