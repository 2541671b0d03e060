//! Configures Wasmtime, in the same way for the compiler's process and for the host.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Enabled, PoolingAllocationConfig, Strategy};

use super::bindings::Plugin;
use super::guest::Guest;

/// How long a busy guest keeps its thread before it yields.
const TIME_SLICE: Duration = Duration::from_millis(10);

/// Limits on the parts of one component. A Python plugin has 14 core instances.
const MAX_CORE_INSTANCES: u32 = 32;
const MAX_MEMORIES: u32 = 2;
const MAX_TABLES: u32 = 8;
const MAX_TABLE_ELEMENTS: usize = 200_000;

/// The most memory that an idle slot keeps. A pass in Rust writes to far less.
const MAX_RESIDENT_MEMORY: usize = 512 * 1024;
const MAX_RESIDENT_TABLE: usize = 64 * 1024;

/// An instance reserves 8 GiB of address space. The rest of the host is left as much as these take.
const SPARE_INSTANCES: u32 = 4;

pub struct Engine {
    pub(super) linker: Linker<Guest>,
    config: Config,
}

impl Engine {
    /// An engine for a command that makes a few calls.
    pub fn on_demand() -> anyhow::Result<Self> {
        Self::new(&config())
    }

    /// An engine that reserves address space for `instances` concurrent instances of the largest
    /// allowed component.
    pub fn pooled(instances: u32) -> anyhow::Result<Self> {
        Self::new(&pooled_config(instances))
    }

    /// Says whether the process has the address space for a pool of `instances`, with some to spare.
    pub fn has_room_for(instances: u32) -> bool {
        wasmtime::Engine::new(&pooled_config(instances + SPARE_INSTANCES)).is_ok()
    }

    /// An engine like this one for the code of the baseline compiler, Winch. It compiles several
    /// times faster, and its code runs more slowly, within the same limits.
    pub fn for_baseline(&self) -> anyhow::Result<Self> {
        Self::new(self.config.clone().strategy(Strategy::Winch))
    }

    fn new(config: &Config) -> anyhow::Result<Self> {
        let engine = wasmtime::Engine::new(config)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        super::wasi_http::add_to_linker(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;

        // The ticker has its own thread, because guests could occupy every Tokio worker.
        let weak = engine.weak();
        let tick = move || {
            while let Some(engine) = weak.upgrade() {
                engine.increment_epoch();
                drop(engine);
                std::thread::sleep(TIME_SLICE);
            }
        };
        let ticker = std::thread::Builder::new().name("epoch".into());
        ticker.spawn(tick)?;
        let config = config.clone();
        Ok(Self { linker, config })
    }

    /// A hash that differs between engines that cannot run each other's compiled code.
    pub fn compatibility(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let engine = self.linker.engine();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        hasher.finish()
    }

    /// Copies native code into executable memory. Mapping its file instead would fail on a `noexec`
    /// mount, and crash the host if the file changed.
    ///
    /// # Safety
    ///
    /// `code` must be the output of [`precompile`].
    #[expect(unsafe_code, reason = "Wasmtime cannot check compiled code")]
    pub unsafe fn load(&self, code: &[u8]) -> anyhow::Result<Component> {
        // SAFETY: the caller's promise is the one that Wasmtime asks for.
        Ok(unsafe { Component::deserialize(self.linker.engine(), code) }?)
    }
}

/// Validates a component and compiles it to native code.
pub fn precompile(component: &[u8], is_baseline: bool) -> anyhow::Result<Vec<u8>> {
    let mut config = config();
    if is_baseline {
        config.strategy(Strategy::Winch);
    }
    Ok(wasmtime::Engine::new(&config)?.precompile_component(component)?)
}

fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    config
}

fn pooled_config(instances: u32) -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_core_instances(instances * MAX_CORE_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .total_memories(instances * MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .total_tables(instances * MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS);
    // Where Linux can say which pages an instance wrote to, resetting those is cheaper
    // than having the next instance fault them in again.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes)
            .linear_memory_keep_resident(MAX_RESIDENT_MEMORY)
            .table_keep_resident(MAX_RESIDENT_TABLE);
    }
    let mut config = config();
    config.allocation_strategy(pool);
    config
}
