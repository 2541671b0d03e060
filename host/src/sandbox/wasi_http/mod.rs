//! Serves `wasi:http` 0.2. Each request becomes the [`Call::Http`](super::Call::Http) that the
//! interface `http` would make.
//!
//! Only the data types come from `wasmtime-wasi-http`. Its functions send from other tasks, in an
//! order that a replay could not repeat, and hold memory that no limit counts.

mod body;
mod error;
mod exchange;
mod fields;
mod incoming_handler;
mod outgoing_handler;
mod request;
mod response;

use wasmtime::Result;
use wasmtime::component::{
    ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource, ResourceType,
};

use super::guest::{Guest, HostResource};

/// The linker offers these to a component that imports any version 0.2.x.
const TYPES: &str = "wasi:http/types@0.2.12";
const OUTGOING_HANDLER: &str = "wasi:http/outgoing-handler@0.2.12";

type Handle<T> = Resource<HostResource<T>>;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    let mut types = Interface(linker.instance(TYPES)?);
    body::define(&mut types)?;
    error::define(&mut types)?;
    fields::define(&mut types)?;
    incoming_handler::define(&mut types)?;
    request::define(&mut types)?;
    response::define(&mut types)?;
    outgoing_handler::define(&mut Interface(linker.instance(OUTGOING_HANDLER)?))
}

/// Defines the items of one WIT interface, by their names in the component model.
struct Interface<'a>(LinkerInstance<'a, Guest>);

impl Interface<'_> {
    fn resource<T: 'static>(&mut self, name: &str) -> Result<()> {
        let kind = ResourceType::host::<HostResource<T>>();
        self.0.resource(name, kind, |mut store, index| {
            let handle = Handle::<T>::new_own(index);
            store.data_mut().remove_resource(handle).map(drop)
        })
    }

    fn function<Arguments, R>(
        &mut self,
        name: &str,
        function: impl Fn(&mut Guest, Arguments) -> Result<R> + Send + Sync + 'static,
    ) -> Result<()>
    where
        Arguments: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        self.0.func_wrap(name, move |mut store, arguments| {
            Ok((function(store.data_mut(), arguments)?,))
        })
    }

    /// Defines a method that has no arguments, and only reads its resource.
    fn getter<T: 'static, R: Lower + 'static>(
        &mut self,
        name: &str,
        get: fn(&T) -> R,
    ) -> Result<()> {
        self.function(name, move |guest, (handle,): (Handle<T>,)| {
            guest.resource(&handle).map(get)
        })
    }
}
