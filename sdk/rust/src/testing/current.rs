//! Tracks which fake host answers the current thread's calls.

use std::any::Any;
use std::cell::RefCell;

use crate::host::Host;

trait AnyHost: Host + Any {}

impl<H: Host + Any> AnyHost for H {}

thread_local! {
    static CURRENT: RefCell<Option<Box<dyn AnyHost>>> = const { RefCell::new(None) };
}

pub(crate) fn with_host<T>(call: impl FnOnce(&mut dyn Host) -> T) -> T {
    CURRENT.with_borrow_mut(|host| {
        let host = host.as_deref_mut();
        call(host.expect("the host can be called only in FakeHost::reconcile"))
    })
}

/// Runs `pass` with `host` answering its calls, and returns the host and the result.
pub(super) fn run_with_host<H: Host + Any, T>(host: H, pass: impl FnOnce() -> T) -> (H, T) {
    CURRENT.set(Some(Box::new(host)));
    let result = pass();
    let host: Box<dyn Any> = CURRENT.take().expect("passes do not nest");
    (*host.downcast().expect("passes do not nest"), result)
}
