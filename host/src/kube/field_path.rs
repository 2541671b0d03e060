//! Paths into JSON objects, and the parts of an object that a reader asked for.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::error::{CallResult, Code};

/// This is deeper than any real schema, and shallow enough for recursion.
const MAX_DEPTH: usize = 32;

/// A path such as `spec.serverRef.name`. It passes through every item of an array.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<String>);

impl FieldPath {
    pub fn of(segments: &[&str]) -> Self {
        Self(segments.iter().map(|&segment| segment.into()).collect())
    }

    /// Splits at dots; a backslash takes the next character literally.
    pub fn parse(text: &str) -> CallResult<Self> {
        let mut segments = Vec::new();
        let mut segment = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '.' => segments.push(std::mem::take(&mut segment)),
                '\\' => segment.extend(characters.next()),
                _ => segment.push(character),
            }
        }
        segments.push(segment);
        if segments.len() > MAX_DEPTH || segments.iter().any(String::is_empty) {
            return Err(Code::Invalid.because(format!("{text:?} is not a field path")));
        }
        Ok(Self(segments))
    }

    pub fn segments(&self) -> &[String] {
        &self.0
    }

    /// Estimates its size in bytes.
    pub fn size(&self) -> usize {
        self.0.iter().map(|segment| segment.len() + 40).sum()
    }

    pub fn starts_with(&self, prefix: &[&str]) -> bool {
        self.0.len() >= prefix.len() && self.0.iter().zip(prefix).all(|(a, b)| a == b)
    }

    /// Returns every value at this path, with arrays flattened and nulls left out.
    pub fn values<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        fn walk<'a>(path: &[String], value: &'a Value, found: &mut Vec<&'a Value>) {
            match (value, path) {
                (Value::Null, _) => {}
                (Value::Array(items), _) => items.iter().for_each(|item| walk(path, item, found)),
                (_, []) => found.push(value),
                (_, [first, rest @ ..]) => walk(rest, &value[first], found),
            }
        }
        let mut found = Vec::new();
        walk(&self.0, object, &mut found);
        found
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// The fields that a reader sees and is woken by. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Projection(Arc<[(String, Projection)]>);

impl Projection {
    pub fn new(paths: impl IntoIterator<Item = FieldPath>) -> Self {
        let mut paths: Vec<_> = paths.into_iter().collect();
        // Sorted, a path follows any shorter one that already covers it.
        paths.sort();
        paths.dedup_by(|longer, shorter| longer.0.starts_with(&shorter.0));
        Self::below(&paths, 0)
    }

    /// Builds the projection below `depth` from sorted paths that agree up to there.
    fn below(paths: &[FieldPath], depth: usize) -> Self {
        if paths.first().is_none_or(|path| path.0.len() == depth) {
            return Self::default();
        }
        let field =
            |alike: &[FieldPath]| (alike[0].0[depth].clone(), Self::below(alike, depth + 1));
        let groups = paths.chunk_by(|a, b| a.0[depth] == b.0[depth]);
        Self(groups.map(field).collect())
    }

    /// Estimates its size in bytes.
    pub fn size(&self) -> usize {
        let field = |(name, inner): &(String, Self)| name.len() + 72 + inner.size();
        self.0.iter().map(field).sum()
    }

    /// Whether a clone of it exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn parse<S: AsRef<str>>(paths: &[S]) -> CallResult<Self> {
        let paths = paths.iter().map(|path| FieldPath::parse(path.as_ref()));
        Ok(Self::new(paths.collect::<CallResult<Vec<_>>>()?))
    }

    /// Selects only the fields of `metadata` with these names.
    pub fn metadata(fields: &[&str]) -> Self {
        Self::new(fields.iter().map(|&f| FieldPath::of(&["metadata", f])))
    }

    pub fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (name, inner) in self.0.iter() {
            if inner.is_whole() {
                paths.push(name.clone());
            }
            paths.extend(inner.paths().iter().map(|rest| format!("{name}.{rest}")));
        }
        paths
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_within_metadata(&self) -> bool {
        matches!(&*self.0, [(name, _)] if name == "metadata")
    }

    /// Returns the selected fields, and those that identify the object.
    pub fn apply(&self, object: &Value) -> Value {
        let mut result = self.select(object).unwrap_or_default();
        for field in ["apiVersion", "kind"] {
            result[field] = object[field].clone();
        }
        for field in ["name", "namespace", "uid", "resourceVersion"] {
            if let Some(value) = object["metadata"].get(field) {
                result["metadata"][field] = value.clone();
            }
        }
        result
    }

    /// Hashes what a reader would notice. The counters that every write moves count
    /// only when selected by name, or a writer could not predict its own result.
    pub fn hash_visible(&self, object: &Value, hasher: &mut impl Hasher) {
        let metadata = &object["metadata"];
        metadata["uid"].hash(hasher);
        if !self.is_whole() {
            return self.select(object).hash(hasher);
        }
        for entry in entries_except(object, &["metadata"]) {
            entry.hash(hasher);
        }
        for entry in entries_except(metadata, &["resourceVersion", "generation"]) {
            entry.hash(hasher);
        }
    }

    fn select(&self, value: &Value) -> Option<Value> {
        match value {
            Value::Null => None,
            _ if self.is_whole() => Some(value.clone()),
            Value::Array(items) => {
                let item = |item| self.select(item).unwrap_or_else(|| Map::new().into());
                Some(items.iter().map(item).collect())
            }
            Value::Object(fields) => {
                let selected = self.0.iter().filter_map(|(key, inner)| {
                    Some((key.clone(), inner.select(fields.get(key)?)?))
                });
                let selected = Map::from_iter(selected);
                // A parent that appears with other children changes nothing here.
                (!selected.is_empty()).then(|| selected.into())
            }
            _ => None,
        }
    }
}

fn entries_except<'a>(
    object: &'a Value,
    skipped: &'a [&str],
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let entries = object.as_object().into_iter().flatten();
    entries.filter(|(key, _)| !skipped.contains(&key.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn visible(projection: &Projection, object: &Value) -> u64 {
        let mut hasher = std::hash::DefaultHasher::new();
        projection.hash_visible(object, &mut hasher);
        hasher.finish()
    }

    #[test]
    fn a_backslash_keeps_a_dot_in_the_key() {
        let path = FieldPath::parse(r"metadata.labels.example\.com/rack").unwrap();
        assert_eq!(path.segments(), ["metadata", "labels", "example.com/rack"]);
        assert!(FieldPath::parse("spec..name").is_err());
        assert!(FieldPath::parse("").is_err());
    }

    #[test]
    fn a_path_goes_through_arrays() {
        let object = json!({"owners": [{"uid": "a"}, {}, {"uid": ["b", null]}]});
        let values = FieldPath::of(&["owners", "uid"]).values(&object);
        assert_eq!(values, [&json!("a"), &json!("b")]);
    }

    #[test]
    fn a_projection_keeps_the_identity_and_the_widest_path() {
        let object = json!({
            "apiVersion": "v1", "kind": "Thing",
            "metadata": {"name": "a", "uid": "u", "resourceVersion": "3", "labels": {"x": "y"}},
            "spec": {"size": 1, "colour": "red"},
            "status": {"conditions": [{"type": "Ready", "message": "long"}], "count": 4},
        });
        let fields = Projection::parse(&["spec.size", "spec", "status.conditions.type"]).unwrap();
        let expected = json!({
            "apiVersion": "v1", "kind": "Thing",
            "metadata": {"name": "a", "uid": "u", "resourceVersion": "3"},
            "spec": {"size": 1, "colour": "red"},
            "status": {"conditions": [{"type": "Ready"}]},
        });
        assert_eq!(fields.apply(&object), expected);
    }

    #[test]
    fn only_selected_fields_and_the_uid_are_noticed() {
        let fields = Projection::parse(&["status.ready"]).unwrap();
        let bare = visible(&fields, &json!({"metadata": {"uid": "u"}}));
        let counted = json!({"metadata": {"uid": "u"}, "status": {"replicas": 2}});
        let ready = json!({"metadata": {"uid": "u"}, "status": {"ready": true}});
        assert_eq!(visible(&fields, &counted), bare);
        assert_ne!(visible(&fields, &ready), bare);
        assert_ne!(visible(&fields, &json!({"metadata": {"uid": "v"}})), bare);
    }
}
