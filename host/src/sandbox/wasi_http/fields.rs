//! Implements the resource `fields`, which holds headers or trailers.

use http::{HeaderName, HeaderValue};
use wasmtime::Result;
use wasmtime_wasi_http::p2::bindings::http::types::HeaderError;

use super::{Guest, Handle, Interface};

type Entry = (String, Vec<u8>);
type Edited = Result<(), HeaderError>;

/// No name is forbidden, since many clients set `Host` or `Connection` and would fail on a refusal.
#[derive(Clone, Default)]
pub struct Fields {
    /// The entries, in the order and the spelling in which they were added.
    pub entries: Vec<Entry>,
    is_frozen: bool,
}

impl Fields {
    /// Returns the headers of a request or response, which cannot be changed.
    pub fn frozen(entries: Vec<Entry>) -> Self {
        Self {
            entries,
            is_frozen: true,
        }
    }

    pub fn size(&self) -> usize {
        let sizes = self
            .entries
            .iter()
            .map(|(name, value)| entry_size(name, value));
        sizes.sum()
    }

    pub fn content_length(&self) -> Option<u64> {
        let value = self.values("content-length").next()?;
        str::from_utf8(value).ok()?.trim().parse().ok()
    }

    pub fn into_resource(self, guest: &mut Guest) -> Result<Handle<Self>> {
        let bytes = self.size();
        guest.add_resource(self, bytes)
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &Vec<u8>> {
        let entries = self.entries.iter();
        entries.filter_map(move |(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
    }

    fn check_edit(&self, name: &str, values: &[Vec<u8>]) -> Edited {
        if self.is_frozen {
            return Err(HeaderError::Immutable);
        }
        let is_valid = |value: &Vec<u8>| HeaderValue::from_bytes(value).is_ok();
        if HeaderName::try_from(name).is_err() || !values.iter().all(is_valid) {
            return Err(HeaderError::InvalidSyntax);
        }
        Ok(())
    }

    fn append(&mut self, name: String, value: Vec<u8>) -> Edited {
        self.check_edit(&name, std::slice::from_ref(&value))?;
        self.entries.push((name, value));
        Ok(())
    }

    fn set(&mut self, name: &str, values: Vec<Vec<u8>>) -> Edited {
        self.check_edit(name, &values)?;
        self.entries
            .retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        self.entries
            .extend(values.into_iter().map(|value| (name.into(), value)));
        Ok(())
    }
}

fn entry_size(name: &str, value: &[u8]) -> usize {
    size_of::<Entry>() + name.len() + value.len()
}

pub(super) fn define(types: &mut Interface) -> Result<()> {
    types.resource::<Fields>("fields")?;
    types.function("[constructor]fields", |guest, ()| {
        Fields::default().into_resource(guest)
    })?;
    types.function("[static]fields.from-list", from_list)?;
    types.function("[method]fields.get", get)?;
    types.function("[method]fields.has", has)?;
    types.function("[method]fields.set", set)?;
    types.function("[method]fields.delete", delete)?;
    types.function("[method]fields.append", append)?;
    types.getter("[method]fields.entries", |it: &Fields| it.entries.clone())?;
    types.function("[method]fields.clone", clone)
}

fn from_list(
    guest: &mut Guest,
    (entries,): (Vec<Entry>,),
) -> Result<Result<Handle<Fields>, HeaderError>> {
    let mut fields = Fields::default();
    for (name, value) in entries {
        if let Err(error) = fields.append(name, value) {
            return Ok(Err(error));
        }
    }
    fields.into_resource(guest).map(Ok)
}

fn get(guest: &mut Guest, (fields, name): (Handle<Fields>, String)) -> Result<Vec<Vec<u8>>> {
    Ok(guest.resource(&fields)?.values(&name).cloned().collect())
}

fn has(guest: &mut Guest, (fields, name): (Handle<Fields>, String)) -> Result<bool> {
    Ok(guest.resource(&fields)?.values(&name).next().is_some())
}

fn set(
    guest: &mut Guest,
    (fields, name, values): (Handle<Fields>, String, Vec<Vec<u8>>),
) -> Result<Edited> {
    let bytes = values.iter().map(|value| entry_size(&name, value)).sum();
    guest.update(&fields, bytes, |fields| fields.set(&name, values))
}

fn delete(guest: &mut Guest, (fields, name): (Handle<Fields>, String)) -> Result<Edited> {
    set(guest, (fields, name, Vec::new()))
}

fn append(
    guest: &mut Guest,
    (fields, name, value): (Handle<Fields>, String, Vec<u8>),
) -> Result<Edited> {
    let bytes = entry_size(&name, &value);
    guest.update(&fields, bytes, |fields| fields.append(name, value))
}

fn clone(guest: &mut Guest, (fields,): (Handle<Fields>,)) -> Result<Handle<Fields>> {
    let copy = Fields {
        entries: guest.resource(&fields)?.entries.clone(),
        is_frozen: false,
    };
    copy.into_resource(guest)
}
