//! The parts of the test bed that other tests trust without checking.

mod capi;
mod conformance;
mod pool;
mod proxy;
