//! Reads the label and the top folder of an ISO 9660 image, by its Joliet names if it has them.

use std::collections::BTreeMap;

const SECTOR: usize = 2048;
const PRIMARY: u8 = 1;
const JOLIET: u8 = 2;

pub struct Image {
    pub label: String,
    pub files: BTreeMap<String, String>,
}

pub fn read(image: &[u8]) -> Option<Image> {
    let descriptor = |kind: u8| {
        let sectors = image.chunks_exact(SECTOR).skip(16);
        let mut descriptors = sectors.take_while(|it| &it[1..6] == b"CD001");
        descriptors.find(|it| it[0] == kind)
    };
    let primary = descriptor(PRIMARY)?;
    let root = descriptor(JOLIET).unwrap_or(primary);
    let mut files = BTreeMap::new();
    for mut records in content(image, &root[156..])?.chunks(SECTOR) {
        while let Some(&length @ 34..) = records.first() {
            let (record, rest) = records.split_at_checked(length.into())?;
            let name = record.get(33..33 + usize::from(record[32]))?;
            // Joliet's names are UTF-16. Of a name in ASCII, the bytes that are not zero remain.
            let name = String::from_utf8_lossy(name).replace('\0', "");
            let name = name.trim_end_matches(";1").trim_end_matches('.');
            let text = String::from_utf8_lossy(content(image, record)?);
            files.insert(name.to_lowercase(), text.into_owned());
            records = rest;
        }
    }
    let label = String::from_utf8_lossy(&primary[40..72]).trim_end().into();
    Some(Image { label, files })
}

/// The bytes that a directory record points to.
fn content<'a>(image: &'a [u8], record: &[u8]) -> Option<&'a [u8]> {
    let number = |at: usize| Some(u32::from_le_bytes(*record.get(at..)?.first_chunk()?) as usize);
    image.get(number(2)? * SECTOR..)?.get(..number(10)?)
}
