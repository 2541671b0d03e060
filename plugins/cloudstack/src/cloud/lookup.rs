//! Finding exactly the thing that is meant.
//!
//! Servers match names loosely, and differently from release to release, so every name is
//! compared here as well.

use capwasm_sdk::{Error, Result};

use super::items::{Item, Network, Vm, Volume, Vpc};
use super::tenancy::Sought;
use super::{Call, Cloud, failure};
use crate::kinds::Reference;

/// The reason for a name or an ID that leads to nothing.
pub const NOT_FOUND: &str = "NotFound";

impl Cloud {
    /// The call that lists items of this sort, in the project if there is one.
    pub fn query<T: Item>(&self) -> Call {
        match T::OWNED {
            true => self.call(T::LIST),
            false => Call::new(T::LIST),
        }
    }

    pub fn all<T: Item>(&self, query: Call) -> Result<Vec<T>> {
        self.session.list(&query, T::KEY)
    }

    /// The item with this ID, whoever owns it.
    pub fn get<T: Item>(&self, id: &str) -> Result<Option<T>> {
        self.with_id(self.query::<T>().with("listall", true), id)
    }

    fn with_id<T: Item>(&self, query: Call, id: &str) -> Result<Option<T>> {
        match self.all::<T>(query.with("id", id)) {
            Ok(items) => Ok((items.into_iter()).find(|item| item.id().eq_ignore_ascii_case(id))),
            Err(error) if failure::is_unknown_id(&error, id) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The item of this name. Of several, the one that is `preferred`.
    pub fn named<T: Item>(
        &self,
        query: Call,
        name: &str,
        preferred: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        choose(self.all(query.with("name", name))?, name, preferred)
    }

    /// The item that a spec refers to, which must exist.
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
        let item: T = (self.with_id(query, id)?).ok_or_else(|| not_found::<T>(id))?;
        if !name.is_empty() && !same_name(item.name(), name) {
            let message = format!("{} {id} is named {:?}, not {name:?}", T::NOUN, item.name());
            return Err(Error::new("InvalidSpec", message));
        }
        Ok(item)
    }

    /// A network by its ID, or else by its name in the zone and, if one is given, the VPC. Those
    /// of other namespaces are not found.
    pub fn network(&self, zone: &str, vpc: &str, id: &str, name: &str) -> Result<Option<Network>> {
        if !id.is_empty() {
            return Ok(self.usable(self.get(id)?, Sought::ById)?.pop());
        }
        if name.is_empty() {
            let message = "the network has neither an ID nor a name";
            return Err(Error::no_retry("InvalidSpec", message));
        }
        // Older servers ignore `name`.
        let query = self.query::<Network>().with("keyword", name);
        let mut networks: Vec<Network> = self.all(query.with("zoneid", zone))?;
        networks.retain(|network| vpc.is_empty() || network.vpcid == vpc);
        networks.retain(|network| same_name(&network.name, name));
        choose(self.usable(networks, Sought::ByName)?, name, |_| true)
    }

    /// A VPC by its ID, or else by its name in the zone. Those of other namespaces are not found.
    pub fn vpc(&self, zone: &str, id: &str, name: &str) -> Result<Option<Vpc>> {
        if !id.is_empty() {
            return Ok(self.usable(self.get(id)?, Sought::ById)?.pop());
        }
        let query = self.query::<Vpc>().with("zoneid", zone);
        let mut vpcs: Vec<Vpc> = self.all(query.with("name", name))?;
        vpcs.retain(|vpc| same_name(&vpc.name, name));
        choose(self.usable(vpcs, Sought::ByName)?, name, |_| true)
    }

    pub fn volumes_of(&self, vm_id: &str) -> Result<Vec<Volume>> {
        let query = self.query::<Volume>().with("listall", true);
        self.all(query.with("virtualmachineid", vm_id))
    }

    /// Whether a VM that is not destroyed passes a filter, such as `networkid`.
    pub fn has_live_vm(&self, filter: &str, id: &str) -> Result<bool> {
        let query = self.query::<Vm>().with("listall", true);
        let vms: Vec<Vm> = self.all(query.with("details", "min").with(filter, id))?;
        Ok(vms.iter().any(|vm| !vm.is_destroyed()))
    }

    /// The VMs behind a balancer rule that are not destroyed.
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

/// As CloudStack's database compares them.
pub fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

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
    use super::super::items::Zone;
    use super::*;

    fn chosen(names: &[&str], wanted: &str) -> Result<Option<String>> {
        let zones = names.iter().enumerate().map(|(index, &name)| Zone {
            id: index.to_string(),
            name: name.to_owned(),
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
    fn namesakes_are_an_error_that_lists_them() {
        let error = chosen(&["web", "web"], "web").unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"more than one zone is named "web": 0, 1"#
        );
    }
}
