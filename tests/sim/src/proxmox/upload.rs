//! The body of an upload. The server matches it against one fixed layout, and so
//! refuses much that is valid `multipart/form-data`.

use bytes::Bytes;

use super::{
    Release,
    error::{Error, Result},
    params::Params,
};

const FIELDS_IN_ORDER: [&str; 3] = ["content", "checksum-algorithm", "checksum"];

pub fn read(content_type: &str, body: &Bytes, release: Release) -> Result<Params> {
    let refuse =
        |text: &str| Error::malformed(if release < Release::Late8 { 501 } else { 500 }, text);
    let (_, boundary) = content_type
        .split_once("boundary=")
        .ok_or_else(|| refuse("upload without boundary"))?;
    let delimiter = format!("--{}", boundary.trim_matches('"'));
    let opening =
        |name: &str| format!("{delimiter}\r\nContent-Disposition: form-data; name=\"{name}\"");

    let mut params = Params::default();
    let mut rest = body.trim_ascii_start();
    for name in FIELDS_IN_ORDER {
        if let Some(part) = rest.strip_prefix(format!("{}\r\n\r\n", opening(name)).as_bytes())
            && let Some((value, after)) = split(part, "\r\n")
        {
            params.add(name, &String::from_utf8_lossy(value));
            rest = after;
        }
    }

    let file = rest.strip_prefix(format!("{}; filename=\"", opening("filename")).as_bytes());
    let (name, headers, content) = file
        .and_then(|part| {
            let (head, content) = split(part, "\r\n\r\n")?;
            let (name, headers) = split(head, "\"")?;
            Some((name, headers, content))
        })
        .ok_or_else(|| refuse("wrong field for file upload, expected 'filename' - abort upload"))?;
    if release == Release::Old && !headers.starts_with(b"\r\nContent-Type: ") {
        return Err(refuse(
            "missing Content-Type for file upload - abort upload",
        ));
    }
    // Only the closing delimiter ends the file, which therefore swallows later fields.
    let (content, _) = split(content, &format!("\r\n{delimiter}--"))
        .ok_or_else(|| refuse("unterminated file upload - abort upload"))?;
    params.add("filename", &String::from_utf8_lossy(name));
    params.file = Some(body.slice_ref(content));
    Ok(params)
}

fn split<'a>(bytes: &'a [u8], separator: &str) -> Option<(&'a [u8], &'a [u8])> {
    let mut windows = bytes.windows(separator.len());
    let at = windows.position(|window| window == separator.as_bytes())?;
    Some((&bytes[..at], &bytes[at + separator.len()..]))
}
