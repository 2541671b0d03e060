//! An amount of memory or of connections that namespaces share, and that none can use up.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::error::{CallError, CallResult, Code};

/// A namespace gets at most the quota's limit divided by this.
const MAX_SHARE_DIVISOR: usize = 4;

struct Usage {
    limit: usize,
    total: usize,
    by_namespace: HashMap<Arc<str>, usize>,
}

/// A namespace may hold a quarter of a quota, and no more than it leaves free. So a namespace that
/// holds little still finds room when several others have taken all that they can.
pub struct Quota {
    /// The name of the setting that raises the limit, for error messages.
    setting: &'static str,
    /// These namespaces are the administrator's. They are never refused, and take nothing from
    /// others.
    exempt: Vec<Arc<str>>,
    usage: Mutex<Usage>,
}

impl Quota {
    pub fn new(setting: &'static str, limit: usize) -> Arc<Self> {
        Self::exempting(setting, limit, Vec::new())
    }

    pub fn exempting(setting: &'static str, limit: usize, exempt: Vec<Arc<str>>) -> Arc<Self> {
        let usage = Mutex::new(Usage {
            limit,
            total: 0,
            by_namespace: HashMap::new(),
        });
        Arc::new(Self {
            setting,
            exempt,
            usage,
        })
    }

    pub fn unlimited() -> Arc<Self> {
        Self::new("the address space", usize::MAX)
    }

    pub fn limit(&self) -> usize {
        self.usage.lock().limit
    }

    /// What is held beyond a lowered limit stays until it is given back.
    pub fn set_limit(&self, limit: usize) {
        self.usage.lock().limit = limit;
    }

    /// Cluster-scoped objects are charged to the empty namespace.
    pub fn account(self: &Arc<Self>, namespace: &Arc<str>) -> Account {
        Account {
            quota: Arc::clone(self),
            namespace: Arc::clone(namespace),
        }
    }
}

/// One namespace's use of a quota.
#[derive(Clone)]
pub struct Account {
    pub quota: Arc<Quota>,
    pub namespace: Arc<str>,
}

impl Account {
    pub fn unlimited() -> Self {
        Quota::unlimited().account(&"".into())
    }

    pub fn has_room(&self, amount: usize) -> bool {
        self.fits(&self.quota.usage.lock(), amount)
    }

    pub fn charge(&self, amount: usize) -> CallResult<Charge> {
        let mut charge = self.empty_charge();
        charge.grow(amount).map(|()| charge)
    }

    pub fn empty_charge(&self) -> Charge {
        Charge {
            account: self.clone(),
            amount: 0,
        }
    }

    /// Tenants read this, so it names no namespace and gives no figure.
    pub fn refusal(&self) -> CallError {
        let holder = if self.namespace.is_empty() {
            "objects without a namespace have used up their"
        } else {
            "the namespace has used up its"
        };
        let setting = self.quota.setting;
        Code::TooLarge.because(format!(
            "{holder} share of {setting}, which an administrator can raise"
        ))
    }

    fn fits(&self, usage: &Usage, amount: usize) -> bool {
        let held = usage.by_namespace.get(&self.namespace).unwrap_or(&0) + amount;
        let exempt = self.quota.exempt.iter();
        let exempt: usize = exempt.filter_map(|it| usage.by_namespace.get(it)).sum();
        let free = usage.limit.saturating_sub(usage.total - exempt + amount);
        held <= free.min(usage.limit / MAX_SHARE_DIVISOR)
            || self.quota.exempt.contains(&self.namespace)
    }
}

/// An amount that goes back to its quota when this is dropped.
pub struct Charge {
    account: Account,
    amount: usize,
}

impl Charge {
    pub fn amount(&self) -> usize {
        self.amount
    }

    pub fn grow(&mut self, amount: usize) -> CallResult<()> {
        let mut usage = self.account.quota.usage.lock();
        if amount > 0 && !self.account.fits(&usage, amount) {
            return Err(self.account.refusal());
        }
        usage.replace(&self.account.namespace, 0, amount);
        self.amount += amount;
        Ok(())
    }

    /// Sets the amount without regard to the limit, for memory that is already in use.
    pub fn set(&mut self, amount: usize) {
        if amount != self.amount {
            let mut usage = self.account.quota.usage.lock();
            usage.replace(&self.account.namespace, self.amount, amount);
            self.amount = amount;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl Usage {
    fn replace(&mut self, namespace: &Arc<str>, old: usize, new: usize) {
        self.total = self.total + new - old;
        let held = self.by_namespace.entry(Arc::clone(namespace)).or_default();
        *held = *held + new - old;
        if *held == 0 {
            self.by_namespace.remove(namespace);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(quota: &Arc<Quota>, namespace: &str) -> Charge {
        let mut charge = quota.account(&namespace.into()).empty_charge();
        while charge.grow(1).is_ok() {}
        charge
    }

    #[test]
    fn namespaces_that_take_all_they_can_leave_room_for_the_next() {
        let quota = Quota::new("--size", 1600);
        let charges = ["a", "b", "c", "d", "e"].map(|namespace| take_all(&quota, namespace));
        let amounts = charges.each_ref().map(Charge::amount);
        assert_eq!(amounts, [400, 400, 400, 200, 100]);
        let refusal = quota.account(&"a".into()).charge(1).err().unwrap();
        let expected =
            "the namespace has used up its share of --size, which an administrator can raise";
        assert_eq!(refusal.message, expected);

        drop(charges);
        assert!(quota.usage.lock().by_namespace.is_empty());
        quota.set_limit(4000);
        assert_eq!(take_all(&quota, "e").amount(), 1000);
    }

    #[test]
    fn an_exempt_namespace_is_never_refused_and_takes_no_room_from_others() {
        for exempt in ["system", ""] {
            let quota = Quota::exempting("--size", 100, vec![exempt.into()]);
            let _huge = quota.account(&exempt.into()).charge(1000).unwrap();
            let tenant = quota.account(&"tenant".into());
            assert!(tenant.has_room(25) && tenant.charge(26).is_err());
        }
    }
}
