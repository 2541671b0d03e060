//! The end-to-end tests. They are one binary, so that they share control planes.

mod byoh;
mod demo;
mod host;
mod metal;
mod testbed;
