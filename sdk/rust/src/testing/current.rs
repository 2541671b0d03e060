//! Which host answers this thread's calls.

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

/// Has `host` answer the calls that `pass` makes.
pub(super) fn serving<H: Host + Any, T>(host: H, pass: impl FnOnce() -> T) -> (H, T) {
    CURRENT.set(Some(Box::new(host)));
    let result = pass();
    let host: Box<dyn Any> = CURRENT.take().expect("passes do not nest");
    (*host.downcast().expect("passes do not nest"), result)
}
