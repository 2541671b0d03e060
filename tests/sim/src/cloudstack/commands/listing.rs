//! What lists have in common: filters, pages, and the fields that many items share.

use super::*;
use crate::cloudstack::cloud::entity::Entity;

/// How a list treats the parameter `name`.
#[derive(Clone, Copy)]
pub enum Names {
    Exact,
    Substring,
    Ignored,
}

/// Whether a filter is unset, or has this value.
pub fn matches_filter<'a>(filter: Option<&str>, value: impl Into<Option<&'a Id>>) -> bool {
    filter.is_none() || filter == value.into().map(String::as_str)
}

impl Context<'_> {
    /// Applies `id`, `name`, `keyword` and `tags`.
    pub fn select<T: Entity>(&self, names: Names) -> Result<impl Iterator<Item = &T>> {
        let id = self.id::<T>("id")?;
        let tags = tags::pairs(self)?;
        Ok(T::all(self.cloud).iter().filter(move |entity| {
            let name = entity.name();
            let is_named = match names {
                Names::Exact => self.params.allows("name", &name),
                Names::Substring => self.params.allows_part("name", &name),
                Names::Ignored => true,
            };
            let is_tagged = |pair: &tags::Pair| {
                let mut tags = self.cloud.tags.iter();
                tags.any(|tag| tag.resource == entity.id() && pair.matches(tag))
            };
            id.is_none_or(|id| id == entity.id())
                && is_named
                && self.params.allows_part("keyword", &name)
                && tags.iter().all(is_tagged)
        }))
    }

    /// Returns the requested page, or else the first.
    pub fn page<T>(
        &self,
        item: &str,
        found: impl IntoIterator<Item = T>,
        render: impl Fn(T) -> Value,
    ) -> Result<Value> {
        let limit = self.options.page_size;
        let asked = (self.params.parsed("page")?, self.params.parsed("pagesize")?);
        let (page, size): (usize, usize) = match asked {
            (None, None) => (1, limit),
            (Some(page), Some(size)) => (page, size),
            _ => {
                return Err(Error::invalid(
                    "The parameters page and pagesize come together",
                ));
            }
        };
        require!(
            page > 0 && size > 0,
            "The parameters page and pagesize start at 1"
        );
        require!(
            size <= limit,
            "Page size can't exceed max allowed page size value: {limit}"
        );

        let found = Vec::from_iter(found);
        let count = found.len();
        let shown = found.into_iter().skip((page - 1).saturating_mul(size));
        let shown = Vec::from_iter(shown.take(size).map(render));
        Ok(json!({
            "count": (count > 0).then_some(count),
            item: (!shown.is_empty()).then_some(shown),
        }))
    }
}

impl Cloud {
    /// Returns the fields that name an owner. A project's resources name no account.
    pub(super) fn owner_fields(&self, owner: &str) -> Value {
        let project = self.get::<Project>(owner);
        let domain = self.domain_of(owner);
        json!({
            "account": self.get::<Account>(owner).map(|account| &account.name),
            "projectid": project.map(|project| &project.id),
            "project": project.map(|project| &project.name),
            "domainid": domain.map(|domain| &domain.id),
            "domain": domain.map(|domain| &domain.name),
        })
    }

    /// Adds the zone, the owner and the tags to the fields of a resource.
    pub(super) fn with_common_fields(
        &self,
        fields: Value,
        zone: &str,
        owner: Option<&Id>,
    ) -> Value {
        let tags = self.tags.iter().filter(|tag| fields["id"] == tag.resource);
        let place = json!({
            "zoneid": zone,
            "zonename": self.name_of::<Zone>(zone),
            "tags": Vec::from_iter(tags.map(|tag| tags::render(self, tag))),
        });
        let owner = self.owner_fields(owner.map_or("", String::as_str));
        merged(merged(fields, place), owner)
    }

    pub(crate) fn name_of<T: Entity>(&self, id: &str) -> Option<String> {
        self.get::<T>(id).map(T::name)
    }
}
