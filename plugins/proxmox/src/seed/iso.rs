//! An ISO 9660 image (ECMA-119) with a few files in its root, named by Rock Ridge and Joliet.
//!
//! It has no timestamps, so the same files always give the same image.

const SECTOR: usize = 2048;

/// The sectors before the descriptors are for boot loaders.
const DESCRIPTORS: usize = 16;
const TERMINATOR: usize = 18;
/// Each tree has a little-endian and a big-endian path table, and its root directory.
const TREES: usize = 19;
const FILES: usize = 25;
/// Some readers fetch this many sectors before they look at the image's size.
const MIN_SECTORS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Tree {
    /// Upper-case names of eight characters, and the real ones in Rock Ridge entries.
    Primary,
    /// The real names in UCS-2.
    Joliet,
}

/// A file's name and its position in the image.
struct Extent<'a> {
    name: &'a str,
    sector: usize,
    size: usize,
}

/// Builds the image. `files` must be few, sorted by name, and differ in their first eight
/// characters.
pub fn image(label: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut image = vec![0; FILES * SECTOR];
    let mut extents = Vec::new();
    for &(name, content) in files {
        extents.push(Extent {
            name,
            sector: image.len() / SECTOR,
            size: content.len(),
        });
        image.extend(content);
        image.resize(image.len().next_multiple_of(SECTOR), 0);
    }
    image.resize(image.len().max(MIN_SECTORS * SECTOR), 0);

    let sectors = image.len() / SECTOR;
    let mut put = |sector: usize, bytes: &[u8]| {
        image[sector * SECTOR..][..SECTOR][..bytes.len()].copy_from_slice(bytes);
    };
    for tree in [Tree::Primary, Tree::Joliet] {
        let descriptor = tree.descriptor(label, sectors);
        put(DESCRIPTORS + tree as usize, &descriptor);
        let root = tree.root() as u32;
        let little_endian = [&[1, 0][..], &root.to_le_bytes(), &[1, 0, 0, 0]];
        let big_endian = [&[1, 0][..], &root.to_be_bytes(), &[0, 1, 0, 0]];
        put(tree.tables(), &little_endian.concat());
        put(tree.tables() + 1, &big_endian.concat());
        put(tree.root(), &tree.directory(&extents));
    }
    put(TERMINATOR, b"\xffCD001\x01");
    image
}

impl Tree {
    fn tables(self) -> usize {
        TREES + 3 * self as usize
    }

    fn root(self) -> usize {
        self.tables() + 2
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Primary => text.into(),
            Self::Joliet => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    fn descriptor(self, label: &str, sectors: usize) -> Vec<u8> {
        let mut bytes = vec![0; SECTOR];
        let mut put = |offset: usize, field: &[u8]| {
            bytes[offset..][..field.len()].copy_from_slice(field);
        };
        let text = |text: &str, size: usize| self.encode(&format!("{text:size$}"))[..size].to_vec();
        put(0, &[1 + self as u8]);
        put(1, b"CD001\x01");
        put(8, &text("", 32));
        put(40, &text(label, 32));
        put(80, &both_u32(sectors));
        if self == Self::Joliet {
            put(88, b"%/E");
        }
        // The size of the volume set, this volume's number, and the size of a block.
        put(120, &[1, 1, SECTOR as u16].map(both_u16).concat());
        // The size of a path table, and where the two are.
        put(132, &both_u32(10));
        put(140, &(self.tables() as u32).to_le_bytes());
        put(148, &(self.tables() as u32 + 1).to_be_bytes());
        put(156, &record(&[0], self.root(), SECTOR, true, &[]));
        // The publisher and similar identifiers, and the names of three descriptive files, all
        // blank.
        put(190, &text("", 512));
        for offset in [702, 739, 776] {
            put(offset, &text("", 36));
            put(offset + 36, if self == Self::Primary { b" " } else { &[0] });
        }
        // Four dates, not specified.
        put(813, &b"0000000000000000\0".repeat(4));
        put(881, &[1]);
        bytes
    }

    fn directory(self, files: &[Extent]) -> Vec<u8> {
        let extras = |entries: &[Vec<u8>]| match self {
            Self::Primary => entries.concat(),
            Self::Joliet => Vec::new(),
        };
        let folder = rock_ridge::mode(0o040_555, 2);
        let first = [rock_ridge::start(), folder.clone(), rock_ridge::identity()];
        let mut bytes = record(&[0], self.root(), SECTOR, true, &extras(&first));
        bytes.extend(record(&[1], self.root(), SECTOR, true, &extras(&[folder])));
        for file in files {
            let name = match self {
                Self::Primary => format!("{:.8}.;1", file.name.to_uppercase().replace('-', "_")),
                Self::Joliet => file.name.to_owned(),
            };
            let extras = extras(&[rock_ridge::mode(0o100_444, 1), rock_ridge::name(file.name)]);
            let name = self.encode(&name);
            bytes.extend(record(&name, file.sector, file.size, false, &extras));
        }
        bytes
    }
}

fn record(name: &[u8], sector: usize, size: usize, is_folder: bool, extras: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0, 0];
    bytes.extend(both_u32(sector));
    bytes.extend(both_u32(size));
    // The first of January 1970.
    bytes.extend([70, 1, 1, 0, 0, 0, 0]);
    bytes.extend([u8::from(is_folder) << 1, 0, 0]);
    bytes.extend(both_u16(1));
    bytes.push(name.len() as u8);
    for part in [name, extras] {
        bytes.extend(part);
        bytes.resize(bytes.len().next_multiple_of(2), 0);
    }
    bytes[0] = bytes.len() as u8;
    bytes
}

fn both_u16(number: u16) -> Vec<u8> {
    [number.to_le_bytes(), number.to_be_bytes()].concat()
}

fn both_u32(number: usize) -> Vec<u8> {
    [(number as u32).to_le_bytes(), (number as u32).to_be_bytes()].concat()
}

/// Entries at the end of a directory record (IEEE P1281 and P1282).
mod rock_ridge {
    use super::both_u32;

    fn entry(signature: &[u8; 2], body: &[u8]) -> Vec<u8> {
        [signature, &[body.len() as u8 + 4, 1][..], body].concat()
    }

    /// Returns the entry that announces extension entries.
    pub fn start() -> Vec<u8> {
        entry(b"SP", &[0xbe, 0xef, 0])
    }

    /// Returns the entry that identifies the extension as Rock Ridge.
    pub fn identity() -> Vec<u8> {
        entry(b"ER", b"\x0a\x00\x00\x01RRIP_1991A")
    }

    /// Returns the entry with a file's mode. The owner is root.
    pub fn mode(mode: usize, links: usize) -> Vec<u8> {
        entry(b"PX", &[mode, links, 0, 0].map(both_u32).concat())
    }

    pub fn name(name: &str) -> Vec<u8> {
        entry(b"NM", &[&[0], name.as_bytes()].concat())
    }
}
