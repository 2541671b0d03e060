//! Chooses the drive for a VM's ISO, and adds and grows the disks of a new clone.

use capwasm_sdk::{Done, Error, Progress, Result};

use super::operations::{self, ADD_DISK, RESIZE};
use super::state::Machine;
use crate::api::Form;
use crate::api::drive::Drive;
use crate::api::vm::Vm;
use crate::kinds::{AdditionalVolume, BootVolume, MachineSpec};
use crate::names::ISO_PREFIX;

pub const UNSUITABLE: &str = "UnsuitableTemplate";
const SCSI_SLOTS: u32 = 31;

/// Fails if a clone of the template could not get the ISO or the disks that the spec asks for.
pub fn check_template(spec: &MachineSpec, template: &Vm) -> Result<()> {
    let has_disk = |slot: &str| template.drives().any(|it| it.slot == slot && !it.is_cd);
    let is_taken = |slot: &str| template.drives().any(|it| it.slot == slot && !is_seed(&it));
    let mut further = spec.disks.additional_volumes.iter();
    let problem = match &spec.disks.boot_volume {
        Some(boot) if !has_disk(&boot.disk) => format!("has no disk {:?} to grow", boot.disk),
        _ => match further.find(|it| is_taken(&it.disk)) {
            Some(volume) => format!("has {}, which additionalVolumes names", volume.disk),
            None => return iso_slot(spec, template).map(drop),
        },
    };
    let message = format!("template {} {problem}", template.id);
    Err(Error::new(UNSUITABLE, message))
}

/// Whether the drive has bootstrap data. On a new clone that is the template's, and the guest could
/// read it instead of its own.
pub fn is_seed(drive: &Drive) -> bool {
    drive.is_cloud_init() || drive.iso().is_some_and(|it| it.starts_with(ISO_PREFIX))
}

/// Returns the options that put an ISO where the guest can read it.
pub fn with_iso(spec: &MachineSpec, vm: &Vm, volume: &str) -> Result<Form> {
    let slot = iso_slot(spec, vm)?;
    let options = Form::of(&slot, format!("{volume},media=cdrom"));
    let mut further = spec.disks.additional_volumes.iter();
    let uses_scsi = slot.starts_with("scsi") || further.any(|it| it.disk.starts_with("scsi"));
    // Cloud kernels lack a driver for the default controller. One that has the template's disks
    // must stay.
    let needs_controller = uses_scsi
        && !vm.option("scsihw").starts_with("virtio")
        && !inherited(spec, vm).any(|it| it.is_disk_on("scsi"));
    Ok(if needs_controller {
        options.with("scsihw", "virtio-scsi-pci")
    } else {
        options
    })
}

/// Returns the drives without the further disks, which say nothing about the guest's drivers.
fn inherited(spec: &MachineSpec, vm: &Vm) -> impl Iterator<Item = Drive> {
    vm.drives().filter(|it| !is_further(spec, &it.slot))
}

fn is_further(spec: &MachineSpec, slot: &str) -> bool {
    let mut further = spec.disks.additional_volumes.iter();
    further.any(|it| it.disk == slot)
}

fn iso_slot(spec: &MachineSpec, vm: &Vm) -> Result<String> {
    // Before version 8, q35 has only the even ones.
    let ide = [0, 2, 1, 3].map(|index| format!("ide{index}"));
    let ide = ide.into_iter().filter(|_| sees_ide(spec, vm));
    let mut slots = ide.chain((0..SCSI_SLOTS).map(|index| format!("scsi{index}")));
    let is_free = |slot: &String| {
        let mut drives = vm.drives().filter(|it| it.slot == *slot);
        drives.all(|it| it.is_empty() || is_seed(&it)) && !is_further(spec, slot)
    };
    let message = format!("VM {} has no free slot for the ISO's drive", vm.id);
    slots.find(is_free).ok_or(Error::new(UNSUITABLE, message))
}

/// Whether the guest is sure to see an IDE drive. ARM has no such bus, and on q35 it needs the AHCI
/// driver, which cloud kernels lack. On an ARM node, only `bios` may show that a VM is no plain PC.
fn sees_ide(spec: &MachineSpec, vm: &Vm) -> bool {
    let machine = vm.option("machine");
    let mut types = machine.split(',').map(|it| it.trim_start_matches("type="));
    let is_plain_pc = !types.any(|it| it.contains("q35") || it.starts_with("virt"))
        && vm.option("arch") != "aarch64"
        && vm.option("bios") != "ovmf";
    let is_ata = |drive: Drive| drive.is_disk_on("ide") || drive.is_disk_on("sata");
    is_plain_pc || inherited(spec, vm).any(is_ata)
}

/// Adds the first of the further disks that the VM lacks, and then ends the pass. A request for
/// several could fail halfway, and its repetition would allocate the first ones again.
pub fn add_disks(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    let mut further = machine.spec.disks.additional_volumes.iter();
    let Some(volume) = further.find(|it| vm.option(&it.disk).is_empty()) else {
        return Ok(Done(()));
    };
    let option = Form::of(&volume.disk, new_disk(&machine.spec, volume, vm)?);
    operations::start(machine, ADD_DISK, || vm.configure_in_task(option))
}

/// Returns the disk that the spec names, or else the first in the boot order, or else any that the
/// guest sees.
fn boot_disk(spec: &MachineSpec, vm: &Vm) -> Option<Drive> {
    let named = spec.disks.boot_volume.as_ref().map(|it| &*it.disk);
    // Older configurations have `bootdisk` in place of an order.
    let order = vm
        .property("boot", "order")
        .unwrap_or_else(|| vm.option("bootdisk"));
    let slots = Vec::from_iter(named.into_iter().chain(order.split(';')));
    let rank = |disk: &Drive| slots.iter().position(|it| *it == disk.slot);
    let is_disk = |it: &Drive| !it.is_cd && !matches!(&*it.slot, "efidisk0" | "tpmstate0");
    let disks = inherited(spec, vm).filter(is_disk);
    disks.min_by_key(|it| rank(it).unwrap_or(usize::MAX))
}

fn new_disk(spec: &MachineSpec, volume: &AdditionalVolume, vm: &Vm) -> Result<String> {
    let boot = boot_disk(spec, vm);
    let own = Some(&*volume.storage).filter(|it| !it.is_empty());
    let Some(storage) = own.or_else(|| boot.as_ref()?.storage()) else {
        let message = format!("{} needs a storage, as the VM has no disk", volume.disk);
        return Err(Error::no_retry("InvalidSpec", message));
    };
    let format = format!("format={}", volume.format);
    let parts = [
        (true, &*format!("{storage}:{}", volume.size_gb)),
        (!volume.format.is_empty(), &format),
        (volume.discard, "discard=on"),
        (volume.iothread, "iothread=1"),
        (volume.ssd, "ssd=1"),
    ];
    Ok(Vec::from_iter(parts.iter().filter(|it| it.0).map(|it| it.1)).join(","))
}

pub fn grow_boot_disk(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    let Some(BootVolume { disk, size_gb }) = machine.spec.disks.boot_volume.clone() else {
        return Ok(Done(()));
    };
    if vm.option(&disk).is_empty() {
        let message = format!("VM {} has no disk {disk:?} to grow", vm.id);
        return Err(Error::new("InvalidSpec", message));
    }
    let size = vm.property(&disk, "size").and_then(|it| gibibytes(&it));
    if size.is_some_and(|size| size >= size_gb as f64) {
        return Ok(Done(()));
    }
    operations::start(machine, RESIZE, || vm.resize(&disk, size_gb))
}

fn gibibytes(size: &str) -> Option<f64> {
    let number = size.trim_end_matches(['K', 'M', 'G', 'T']);
    let mut units = ["", "K", "M", "G", "T"].into_iter();
    let unit = units.position(|it| it == &size[number.len()..])?;
    Some(number.parse::<f64>().ok()? * 1024_f64.powi(unit as i32 - 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_any_unit() {
        for size in ["1536G", "1.5T", "1572864M", "1649267441664"] {
            assert_eq!(gibibytes(size), Some(1536.0));
        }
        assert_eq!(gibibytes("big"), None);
    }
}
