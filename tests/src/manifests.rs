//! Parses YAML manifests, each text only once in a process.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use serde_json::Value;

type Parsed = OnceLock<Result<Vec<Arc<Value>>, String>>;

static OBJECTS_BY_TEXT: Mutex<BTreeMap<String, Arc<Parsed>>> = Mutex::new(BTreeMap::new());

/// The objects in a stream of YAML or JSON documents. A `List` stands for its items.
pub(crate) fn parse(yaml: &str) -> Result<Vec<Arc<Value>>> {
    let slot = OBJECTS_BY_TEXT
        .lock()
        .entry(yaml.into())
        .or_default()
        .clone();
    let parsed = slot.get_or_init(|| {
        let documents = documents(yaml)
            .map_err(|error| error.to_string())?
            .into_iter();
        let objects = documents.flat_map(|document| match &document["items"] {
            Value::Array(items) if document["kind"] == "List" => items.clone(),
            _ => vec![document],
        });
        Ok(objects.filter(Value::is_object).map(Arc::new).collect())
    });
    parsed.clone().map_err(|error| anyhow!(error))
}

fn documents(text: &str) -> Result<Vec<Value>> {
    if text.starts_with('{') {
        let stream = serde_json::Deserializer::from_str(text).into_iter();
        Ok(stream.collect::<Result<_, _>>()?)
    } else {
        Ok(serde_saphyr::from_multiple(text)?)
    }
}

/// The objects in a file, or in all files of a folder.
pub(crate) fn read(path: &Path) -> Result<Vec<Arc<Value>>> {
    let context = || format!("reading {}", path.display());
    if !path.is_dir() {
        return parse(&fs::read_to_string(path).with_context(context)?).with_context(context);
    }
    let mut objects = Vec::new();
    for entry in fs::read_dir(path)? {
        objects.extend(read(&entry?.path())?);
    }
    Ok(objects)
}
