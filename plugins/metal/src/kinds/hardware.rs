//! A Server's hardware. A ServerClass uses the same type as a pattern to match Servers with.
//!
//! Every field is declared, unlike in the rest of a Server. The metal manager ignores a field that
//! it does not know, so comparing such a field would make the two disagree on a class.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The hardware of a Server.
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
    /// The manufacturer's name.
    manufacturer: String,
    /// The model.
    product_name: String,
    /// The revision of the model.
    version: String,
    /// The serial number.
    serial_number: String,
    /// The SKU number.
    sku_number: String,
    /// The product family.
    family: String,
}

/// The processors.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Compute {
    /// The number of cores in all processors.
    total_core_count: i64,
    /// The number of hardware threads in all processors.
    total_thread_count: i64,
    /// The number of processors.
    processor_count: i64,
    /// One entry for each processor.
    processors: Vec<Processor>,
}

/// One processor.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Processor {
    /// The manufacturer's name.
    manufacturer: String,
    /// The model.
    product_name: String,
    /// The serial number.
    serial_number: String,
    /// The clock rate in MHz.
    speed: i64,
    /// The number of cores.
    core_count: i64,
    /// The number of hardware threads.
    thread_count: i64,
}

/// The main memory.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Memory {
    /// The size of all modules together, as text such as `64 GB`.
    total_size: String,
    /// The number of modules.
    module_count: i64,
    /// One entry for each module.
    modules: Vec<MemoryModule>,
}

/// One memory module.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct MemoryModule {
    /// The manufacturer's name.
    manufacturer: String,
    /// The model.
    product_name: String,
    /// The serial number.
    serial_number: String,
    /// The technology, such as `DDR4`.
    r#type: String,
    /// The capacity in MB.
    size: i64,
    /// The transfer rate in MT/s.
    speed: i64,
}

/// The disks.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Storage {
    /// The size of all disks together, as text such as `960 GB`.
    total_size: String,
    /// The number of disks.
    device_count: i64,
    /// One entry for each disk.
    devices: Vec<Disk>,
}

/// One disk.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Disk {
    /// The technology, such as `SSD`.
    r#type: String,
    /// The capacity in bytes.
    size: i64,
    /// The model.
    product_name: String,
    /// The serial number.
    serial_number: String,
    /// The name that the disk reports.
    name: String,
    /// The device path, such as `/dev/sda`.
    device_name: String,
    /// The UUID.
    uuid: String,
    /// The World Wide Identifier.
    wwid: String,
}

/// The network interfaces.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    /// The number of interfaces.
    interface_count: i64,
    /// One entry for each interface.
    interfaces: Vec<Interface>,
}

/// One network interface.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Interface {
    /// The kernel's interface index.
    index: i64,
    /// The name, such as `eth0`.
    name: String,
    /// The interface flags, as the kernel lists them.
    flags: String,
    /// The MTU, in bytes.
    mtu: i64,
    /// The MAC address.
    mac: String,
    /// The IP addresses.
    addresses: Vec<String>,
}
