//! A Server's hardware, which is also the pattern that a class matches it with.
//!
//! Every field is spelt out, unlike in the rest of a Server. The metal manager ignores a
//! field that it does not know, so comparing one would make the two disagree on a class.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The parts of a Server.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hardware {
    system: System,
    compute: Compute,
    memory: Memory,
    storage: Storage,
    network: Network,
}

/// What the firmware says about the whole computer.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct System {
    /// The hardware UUID.
    uuid: String,
    /// Who made it.
    manufacturer: String,
    /// The model.
    product_name: String,
    /// The revision of the model.
    version: String,
    /// The maker's number for this unit.
    serial_number: String,
    /// The maker's number for this configuration.
    sku_number: String,
    /// The range that the model belongs to.
    family: String,
}

/// The processors.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Compute {
    /// Cores in all processors.
    total_core_count: i64,
    /// Hardware threads in all processors.
    total_thread_count: i64,
    /// How many processors there are.
    processor_count: i64,
    /// Each processor.
    processors: Vec<Processor>,
}

/// One processor.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Processor {
    /// Who made it.
    manufacturer: String,
    /// The model.
    product_name: String,
    /// The maker's number for this unit.
    serial_number: String,
    /// Its clock rate in MHz.
    speed: i64,
    /// Its cores.
    core_count: i64,
    /// Its hardware threads.
    thread_count: i64,
}

/// The main memory.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Memory {
    /// All modules together, as text such as `64 GB`.
    total_size: String,
    /// How many modules there are.
    module_count: i64,
    /// Each module.
    modules: Vec<MemoryModule>,
}

/// One memory module.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct MemoryModule {
    /// Who made it.
    manufacturer: String,
    /// The model.
    product_name: String,
    /// The maker's number for this unit.
    serial_number: String,
    /// Its technology, such as `DDR4`.
    r#type: String,
    /// Its capacity in MB.
    size: i64,
    /// Its transfer rate in MT/s.
    speed: i64,
}

/// The disks.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Storage {
    /// All disks together, as text such as `960 GB`.
    total_size: String,
    /// How many disks there are.
    device_count: i64,
    /// Each disk.
    devices: Vec<Disk>,
}

/// One disk.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Disk {
    /// Its technology, such as `SSD`.
    r#type: String,
    /// Its capacity in bytes.
    size: i64,
    /// The model.
    product_name: String,
    /// The maker's number for this unit.
    serial_number: String,
    /// The name that it reports.
    name: String,
    /// Its path, such as `/dev/sda`.
    device_name: String,
    /// Its UUID.
    uuid: String,
    /// Its World Wide Identifier.
    wwid: String,
}

/// The network interfaces.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    /// How many interfaces there are.
    interface_count: i64,
    /// Each interface.
    interfaces: Vec<Interface>,
}

/// One network interface.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Interface {
    /// Its number in the kernel.
    index: i64,
    /// Its name, such as `eth0`.
    name: String,
    /// Its state and abilities, as the kernel lists them.
    flags: String,
    /// Its largest packet, in bytes.
    mtu: i64,
    /// Its hardware address.
    mac: String,
    /// Its IP addresses.
    addresses: Vec<String>,
}
