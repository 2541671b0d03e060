//! Looks up CloudStack resources by ID or by exact name.
//!
//! Servers match names loosely, and differently from release to release, so every name is compared
//! here as well.

use capwasm_sdk::{Error, Result};

use super::response_types::{Item, Network, Vm, Volume, Vpc};
use super::tenancy::{LookupBy, Tagged};
use super::{Call, Cloud, failure};
use crate::kinds::Reference;

/// The reason for a name or an ID that matches nothing.
pub const NOT_FOUND: &str = "NotFound";

impl Cloud {
    /// Returns the call that lists items of this type, within the project if there is one.
    pub fn query<T: Item>(&self) -> Call {
        if T::OWNED {
            self.call(T::LIST)
        } else {
            Call::new(T::LIST)
        }
    }

    /// Works like [`Self::query`], within the failure domain's zone.
    pub fn in_zone<T: Item>(&self) -> Call {
        self.query::<T>().with("zoneid", self.zone_id())
    }

    pub fn all<T: Item>(&self, query: Call) -> Result<Vec<T>> {
        self.session.list(&query, T::KEY)
    }

    /// Returns the item with this ID, regardless of its owner.
    pub fn get<T: Item>(&self, id: &str) -> Result<Option<T>> {
        self.with_id(self.query::<T>().with("listall", true), id)
    }

    fn with_id<T: Item>(&self, query: Call, id: &str) -> Result<Option<T>> {
        match self.all::<T>(query.with("id", id)) {
            Ok(items) => Ok(items
                .into_iter()
                .find(|item| item.id().eq_ignore_ascii_case(id))),
            Err(error) if failure::is_unknown_id(&error, id) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the item with this name. If several match, `preferred` must pick exactly one.
    pub fn named<T: Item>(
        &self,
        query: Call,
        name: &str,
        preferred: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        choose(self.all(query.with("name", name))?, name, preferred)
    }

    /// Returns the item that a spec refers to, and fails if it does not exist.
    pub fn resolve<T: Item>(
        &self,
        query: Call,
        wanted: &Reference,
        preferred: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let Reference { id, name } = wanted;
        if !wanted.is_given() {
            let message = format!("the {} has neither an ID nor a name", T::NOUN);
            return Err(Error::no_retry("InvalidSpec", message));
        }
        if id.is_empty() {
            let item = self.named(query, name, preferred)?;
            return item.ok_or_else(|| not_found::<T>(name));
        }
        let item: T = self.with_id(query, id)?.ok_or_else(|| not_found::<T>(id))?;
        if !name.is_empty() && !same_name(item.name(), name) {
            let message = format!("{} {id} is named {:?}, not {name:?}", T::NOUN, item.name());
            return Err(Error::new("InvalidSpec", message));
        }
        Ok(item)
    }

    /// Resolves an offering. One that is made for the zone wins over one for all zones.
    pub fn offering<T: Item>(&self, wanted: &Reference) -> Result<T> {
        self.resolve(self.in_zone::<T>(), wanted, |it: &T| {
            !it.zone_id().is_empty()
        })
    }

    /// Finds a failure domain's network by its ID, or else by its name within the zone and the VPC,
    /// if one is given. An administrator is shown the networks of its whole domain, so a name never
    /// leads to another owner's isolated network.
    pub fn network(&self, vpc: &str, id: &str, name: &str) -> Result<Option<Network>> {
        self.network_where(id, name, |it| {
            (vpc.is_empty() || it.vpcid == vpc)
                && (it.r#type != "Isolated" || self.identity.owns(&it.owner))
        })
    }

    /// Finds a network by its ID, or else by its name among those of the zone that `fits` accepts.
    /// Networks of other namespaces are never returned.
    pub fn network_where(
        &self,
        id: &str,
        name: &str,
        fits: impl Fn(&Network) -> bool,
    ) -> Result<Option<Network>> {
        if id.is_empty() && name.is_empty() {
            let message = "the network has neither an ID nor a name";
            return Err(Error::no_retry("InvalidSpec", message));
        }
        // Older servers ignore `name`.
        self.usable(id, name, "keyword", fits)
    }

    /// Finds a VPC by its ID, or else by its name within the zone. VPCs of other namespaces are
    /// never returned.
    pub fn vpc(&self, id: &str, name: &str) -> Result<Option<Vpc>> {
        self.usable(id, name, "name", |_| true)
    }

    /// Finds a resource that the namespace may use. `parameter` narrows the list by name.
    fn usable<T: Tagged>(
        &self,
        id: &str,
        name: &str,
        parameter: &str,
        fits: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        if !id.is_empty() {
            return match self.get(id)? {
                Some(found) if self.may_use(&found, LookupBy::Id)? => Ok(Some(found)),
                _ => Ok(None),
            };
        }
        let mut usable = Vec::new();
        for it in self.all::<T>(self.in_zone::<T>().with(parameter, name))? {
            if same_name(it.name(), name) && fits(&it) && self.may_use(&it, LookupBy::Name)? {
                usable.push(it);
            }
        }
        choose(usable, name, |it| self.identity.owns(it.owner()))
    }

    pub fn volumes_of(&self, vm_id: &str) -> Result<Vec<Volume>> {
        let query = self.query::<Volume>().with("listall", true);
        self.all(query.with("virtualmachineid", vm_id))
    }

    /// Returns the VMs that match a filter, such as `networkid`, except destroyed ones.
    pub fn live_vms(&self, filter: &str, id: &str) -> Result<Vec<Vm>> {
        let query = self.query::<Vm>().with("listall", true);
        let mut vms: Vec<Vm> = self.all(query.with("details", "min").with(filter, id))?;
        vms.retain(|vm| !vm.is_destroyed());
        Ok(vms)
    }

    /// Returns the VMs behind a load balancer rule, except destroyed ones.
    pub fn members_of_rule(&self, rule_id: &str) -> Result<Vec<Vm>> {
        let query = Call::new("listLoadBalancerRuleInstances").with("id", rule_id);
        let mut members: Vec<Vm> = self.session.list(&query, "loadbalancerruleinstance")?;
        members.retain(|vm| !vm.is_destroyed());
        Ok(members)
    }
}

pub fn not_found<T: Item>(name_or_id: &str) -> Error {
    let message = format!(
        "{} {name_or_id:?} does not exist, or is not available to this user here",
        T::NOUN
    );
    Error::new(NOT_FOUND, message)
}

/// Compares two names as CloudStack's database does, ignoring case.
pub fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// Picks the item with this name. An exact spelling wins, and then `preferred`. It fails if several
/// items remain.
pub fn choose<T: Item>(
    mut items: Vec<T>,
    name: &str,
    preferred: impl Fn(&T) -> bool,
) -> Result<Option<T>> {
    items.retain(|item| same_name(item.name(), name));
    // A template is listed once for each zone, and pages can overlap.
    items.sort_by(|one, other| one.id().cmp(other.id()));
    items.dedup_by(|one, other| one.id() == other.id());
    narrow(&mut items, |item| item.name() == name);
    narrow(&mut items, preferred);
    if items.len() > 1 {
        let ids = Vec::from_iter(items.iter().map(Item::id)).join(", ");
        let message = format!("more than one {} is named {name:?}: {ids}", T::NOUN);
        return Err(Error::new("Ambiguous", message));
    }
    Ok(items.pop())
}

fn narrow<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    if items.iter().any(&test) {
        items.retain(test);
    }
}

#[cfg(test)]
mod tests {
    use super::super::response_types::Zone;
    use super::*;

    fn chosen(names: &[&str], wanted: &str) -> Result<Option<String>> {
        let zones = names.iter().enumerate().map(|(index, &name)| Zone {
            id: index.to_string(),
            name: name.to_owned(),
            zoneid: String::new(),
        });
        Ok(choose(zones.collect(), wanted, |_| true)?.map(|zone| zone.id))
    }

    #[test]
    fn a_name_matches_whole_and_its_exact_spelling_wins() {
        assert_eq!(chosen(&["web-10", "a-web-1"], "web-1"), Ok(None));
        assert_eq!(chosen(&["Web"], "web"), Ok(Some("0".into())));
        assert_eq!(chosen(&["Web", "web"], "web"), Ok(Some("1".into())));
    }

    #[test]
    fn an_ambiguous_name_is_an_error_that_lists_the_ids() {
        let error = chosen(&["web", "web"], "web").unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"more than one zone is named "web": 0, 1"#
        );
    }
}
