//! Removes from an answer what differs between any two servers, and the fields that `fields.yaml`
//! says the simulator lacks.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// In these shapes, `x` is a hexadecimal digit.
const RANDOM_WORDS: [&str; 2] = ["xx:xx:xx:xx:xx:xx", "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"];

/// An entry of `fields.yaml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fields {
    /// How the requests end to which it applies. `task` is the status of a request's task.
    of: Vec<String>,
    /// Only the types of these fields are compared.
    varying: Vec<String>,
    /// These numbers of bytes are compared to the nearest GiB.
    rounded: Vec<String>,
    /// These are lists with commas, in any order.
    unordered: Vec<String>,
    not_simulated: Vec<String>,
}

#[derive(Clone)]
pub struct Normalizer {
    fields: Vec<Fields>,
    answers: usize,
    /// The number of the answer in which each MAC address and UUID came first. Answers show that
    /// number, so that a value that is kept differs from one that is new.
    first_seen: BTreeMap<String, usize>,
}

impl Normalizer {
    pub fn new(fields: Vec<Fields>) -> Self {
        Self {
            fields,
            answers: 0,
            first_seen: BTreeMap::new(),
        }
    }

    /// Keeps the fields that the simulator is said to lack, so that it fails if it has one.
    pub fn for_simulator(mut self) -> Self {
        for fields in &mut self.fields {
            fields.not_simulated.clear();
        }
        self
    }

    /// `line` is the request's method and path.
    pub fn normalize(&mut self, line: &str, mut answer: Value) -> Value {
        self.answers += 1;
        // A list of pending options is compared as a configuration is.
        if let Some(data) = answer.pointer_mut("/body/data")
            && data[0]["key"].is_string()
        {
            let options = data.as_array().unwrap().iter();
            *data = Value::from_iter(options.map(|it| (it["key"].as_str().unwrap(), it.clone())));
        }
        for (part, value) in answer.as_object_mut().unwrap() {
            let place = if part == "task" { "task" } else { line };
            self.visit(place, value);
        }
        // Most lists are in the order of a Perl hash, which differs between processes.
        if let Some(Value::Array(items)) = answer.pointer_mut("/body/data") {
            items.iter_mut().for_each(Value::sort_all_objects);
            let name = |item: &Value| {
                let names = ["id", "vmid", "volid", "storage", "sid", "filename"];
                names.map(|name| item[name].to_string())
            };
            items.sort_by_cached_key(|item| (name(item), item.to_string()));
        }
        answer
    }

    fn visit(&mut self, place: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.visit(place, it)),
            Value::Object(fields) => {
                fields.retain(|name, _| !self.lists(place, name, |it| &it.not_simulated));
                for (name, field) in fields {
                    if self.lists(place, name, |it| &it.varying) {
                        *field = type_of(field).into();
                    } else if self.lists(place, name, |it| &it.rounded)
                        && let Some(bytes) = field.as_u64()
                    {
                        *field = format!("({} GiB)", (bytes + (1 << 29)) >> 30).into();
                    } else if self.lists(place, name, |it| &it.unordered)
                        && let Some(text) = field.as_str()
                    {
                        let mut items = Vec::from_iter(text.split(','));
                        items.sort_unstable();
                        *field = items.join(",").into();
                    } else {
                        self.visit(place, field);
                    }
                }
            }
            _ => {}
        }
    }

    fn lists(&self, place: &str, name: &String, list: fn(&Fields) -> &Vec<String>) -> bool {
        let path = place.split('?').next().unwrap();
        let is_end = |end: &String| place.ends_with(end) || path.ends_with(end);
        let applies = |fields: &Fields| fields.of.iter().any(is_end);
        let mut entries = self.fields.iter();
        entries.any(|fields| applies(fields) && list(fields).contains(name))
    }

    fn mask(&mut self, text: &str) -> String {
        let separators = [',', '=', ' ', '\'', '\n', '/'];
        let mut masked = String::new();
        for piece in text.split_inclusive(separators) {
            let word = piece.trim_end_matches(separators);
            masked += &self.mask_word(word);
            masked += &piece[word.len()..];
        }
        masked
    }

    fn mask_word(&mut self, word: &str) -> String {
        let as_shape = |text: &str| text.replace(|it: char| it.is_ascii_hexdigit(), "x");
        // After its node, a task's ID has a process and two times.
        if let ["UPID", node, _, _, _, rest] = Vec::from_iter(word.splitn(6, ':'))[..] {
            return format!("UPID:{node}:{rest}");
        }
        if !RANDOM_WORDS.contains(&as_shape(word).as_str()) {
            return word.into();
        }
        let first = self.first_seen.entry(word.to_lowercase());
        format!(
            "({} of answer {})",
            as_shape(word),
            first.or_insert(self.answers)
        )
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "(null)",
        Value::Bool(_) => "(a boolean)",
        Value::Number(_) => "(a number)",
        Value::String(_) => "(a text)",
        Value::Array(_) => "(a list)",
        Value::Object(_) => "(an object)",
    }
}
