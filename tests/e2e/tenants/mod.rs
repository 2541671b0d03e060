//! Two teams share one host at its defaults, and each acts with its own rights.

mod names;
mod pools;
mod rollouts;
mod secrets;
mod turns;
mod world;
