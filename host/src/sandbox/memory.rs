//! Counts an instance's memory against its own limit and against shared budgets.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::fault::Fault;
use crate::util::Size;

/// Memory that several instances share.
#[derive(Debug)]
pub struct Budget {
    /// How error messages refer to the budget.
    name: &'static str,
    size: Size,
    free: AtomicUsize,
}

impl Budget {
    pub fn new(name: &'static str, size: Size) -> Arc<Self> {
        let free = size.0.into();
        Arc::new(Self { name, size, free })
    }

    fn take(&self, bytes: usize) -> bool {
        let subtract = |free: usize| free.checked_sub(bytes);
        self.free.fetch_update(Relaxed, Relaxed, subtract).is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.free.fetch_add(bytes, Relaxed);
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.name, self.size)
    }
}

/// The memory that one instance uses, including what the host holds for its resources.
#[derive(Clone)]
pub struct Account(Arc<Mutex<Usage>>);

struct Usage {
    used: usize,
    peak: usize,
    limit: Size,
    budgets: Vec<Arc<Budget>>,
}

impl Account {
    pub fn new(limit: Size, budgets: Vec<Arc<Budget>>) -> Self {
        Self(Arc::new(Mutex::new(Usage {
            used: 0,
            peak: 0,
            limit,
            budgets,
        })))
    }

    /// Charges for memory that the instance keeps until it ends.
    fn charge(&self, bytes: usize) -> Result<(), Fault> {
        self.0.lock().charge(bytes)
    }

    /// Charges for memory that the host holds for a while.
    pub fn hold(&self, bytes: usize) -> Result<Charge, Fault> {
        self.charge(bytes)?;
        let account = self.clone();
        Ok(Charge { account, bytes })
    }

    pub fn peak(&self) -> Size {
        Size(self.0.lock().peak)
    }
}

/// Memory that counts against an account until this is dropped.
pub struct Charge {
    account: Account,
    bytes: usize,
}

impl Charge {
    pub fn add(&mut self, bytes: usize) -> Result<(), Fault> {
        self.account.charge(bytes)?;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.0.lock().refund(self.bytes);
    }
}

impl Usage {
    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        let needed = Size(self.used.saturating_add(bytes));
        if needed > self.limit {
            return Err(Fault::limit_exceeded("memory", self.limit));
        }
        if let Some(budget) = self.budgets.iter().find(|budget| needed > budget.size) {
            return Err(Fault::Limit(format!("it went past {budget}")));
        }
        if let Some(empty) = self.budgets.iter().position(|budget| !budget.take(bytes)) {
            for budget in &self.budgets[..empty] {
                budget.give_back(bytes);
            }
            let budget = self.budgets[empty].to_string();
            return Err(Fault::BudgetUsedUp { budget, needed });
        }
        self.used += bytes;
        self.peak = self.peak.max(self.used);
        Ok(())
    }

    fn refund(&mut self, bytes: usize) {
        self.used -= bytes;
        for budget in &self.budgets {
            budget.give_back(bytes);
        }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.refund(self.used);
    }
}

/// Growth past the limit traps rather than fails, so that the cause is not lost in
/// whatever the guest's allocator does next.
impl wasmtime::ResourceLimiter for Account {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.charge(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let elements = desired.saturating_sub(current);
        self.charge(elements.saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_charge_says_whose_fault_it_is_and_all_memory_comes_back() {
        let budgets = [("host", 100), ("plugin", 50)].map(|(n, size)| Budget::new(n, Size(size)));
        let account = Account::new(Size(80), budgets.to_vec());
        drop(account.hold(50).unwrap());
        assert_eq!(account.charge(40), Ok(()));
        let past_budget = Fault::Limit("it went past plugin, 50".into());
        assert_eq!(account.charge(20), Err(past_budget));
        assert_eq!(account.charge(50), Err(Fault::limit_exceeded("memory", 80)));

        let other = Account::new(Size(80), budgets.to_vec());
        let budget = "plugin, 50".into();
        let needed = Size(20);
        let used_up = Fault::BudgetUsedUp { budget, needed };
        assert_eq!(other.charge(20), Err(used_up));
        drop((account, other));
        assert_eq!(budgets.map(|budget| budget.free.load(Relaxed)), [100, 50]);
    }
}
