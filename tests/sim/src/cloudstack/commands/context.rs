//! The context that a command runs in, and how it resolves IDs in its parameters.

use super::*;
use crate::cloudstack::{Options, cloud::entity::Entity, jobs::Jobs, params::Params};

pub struct Context<'a> {
    pub cloud: &'a mut Cloud,
    pub options: &'a Options,
    pub jobs: &'a Jobs,
    pub caller: &'a Caller,
    pub params: &'a Params,
    pub posted: bool,
}

impl<'a> Context<'a> {
    pub fn is_old(&self) -> bool {
        self.options.release == Release::Old
    }

    /// Returns the ID in a parameter, and fails if no resource of this type has ever had it.
    pub fn id<T: Entity>(&self, name: &str) -> Result<Option<&'a str>> {
        let id = self.params.non_empty(name);
        id.map(|id| self.known::<T>(name, id)).transpose()
    }

    pub fn ids<T: Entity>(&self, name: &str) -> Result<Vec<Id>> {
        let ids = self.params.list(name).into_iter();
        ids.map(|id| Ok(self.known::<T>(name, id)?.into()))
            .collect()
    }

    pub fn known<'i, T: Entity>(&self, name: &str, id: &'i str) -> Result<&'i str> {
        if self.cloud.has_known::<T>(id) {
            Ok(id)
        } else {
            Err(unknown_id_error(name, id))
        }
    }

    pub fn optional<T: Entity>(&self, name: &str) -> Result<Option<T>> {
        let id = self.id::<T>(name)?;
        id.map(|id| self.cloud.existing(id).cloned()).transpose()
    }

    pub fn required<T: Entity>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    /// The name and the display text of a new network or VPC. Old releases insist on both.
    pub fn new_names(&self) -> Result<(&'a str, &'a str)> {
        if self.is_old() {
            self.params.required("displaytext")?;
        }
        let name = self.params.required("name")?;
        Ok((name, self.short_text("displaytext")?.unwrap_or(name)))
    }

    /// Returns a parameter, and fails if it exceeds the API's default limit on length.
    pub fn short_text(&self, name: &str) -> Result<Option<&'a str>> {
        let text = self.params.non_empty(name);
        require!(
            text.is_none_or(|text| text.chars().count() <= 255),
            "Value greater than max allowed length 255 for param: {name}"
        );
        Ok(text)
    }
}

pub fn unknown_id_error(name: &str, id: &str) -> Error {
    Error::invalid(format!(
        "Invalid parameter {name} value={id}: its format is wrong, or entity does not exist"
    ))
}
