//! Stands in for the iPXE programs in the image of Sidero's metal manager, which does not start
//! without them.

use std::{fs, path::Path};

use anyhow::Result;

const PROGRAMS: [&str; 5] = [
    "amd64/ipxe.efi",
    "amd64/snp.efi",
    "amd64/kpxe/undionly.kpxe.bin",
    "arm64/ipxe.efi",
    "arm64/snp.efi",
];

/// Writes the image's `/var/lib` and `/bin` into `folder`.
pub(super) fn write(folder: &Path) -> Result<()> {
    // The manager writes its boot script between these two marks.
    let room = " ".repeat(4096);
    let program = format!("# *PLACEHOLDER START*{room}# *PLACEHOLDER END*");
    let ipxe = folder.join("var/lib/sidero/ipxe");
    for subfolder in [
        ipxe.join("amd64/kpxe"),
        ipxe.join("arm64"),
        folder.join("bin"),
    ] {
        fs::create_dir_all(subfolder)?;
    }
    for name in PROGRAMS {
        fs::write(ipxe.join(name), &program)?;
    }
    // It runs this to compress one of them.
    fs::copy("/bin/true", folder.join("bin/zbin"))?;
    Ok(())
}
