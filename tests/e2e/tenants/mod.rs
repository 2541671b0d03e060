//! Two teams share one host at its defaults, and each acts with its own rights.

mod names;
mod pools;
mod secrets;
mod turns;
mod world;
