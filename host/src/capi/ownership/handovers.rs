//! The administrator's list of objects that may take over the machines of other objects.

use serde_json::Value;

use crate::kube::Key;

/// The ConfigMap, in the plugin namespace, where neither tenants nor plugins can write.
pub const CONFIG_MAP: &str = "capwasm-handovers";

/// Each entry is `NEW_NAMESPACE: OLD_NAMESPACE` or `NEW_NAMESPACE.NAME: OLD_NAMESPACE/NAME`.
#[derive(Default)]
pub struct Handovers(Value);

impl Handovers {
    pub fn of(mut config_map: Value) -> Self {
        Self(config_map["data"].take())
    }

    /// The entry that would hand `from` to `to`.
    pub fn entry(from: &Key, to: &Key) -> String {
        format!("{}.{}: {from}", to.namespace, to.name)
    }

    /// The objects that may take over from `from`.
    pub fn successors<'a>(&'a self, from: &'a Key) -> impl Iterator<Item = Key> + 'a {
        let entries = self.0.as_object().into_iter().flatten();
        entries.filter_map(move |(new, old)| {
            let old = old.as_str()?.trim();
            match new.split_once('.') {
                Some((namespace, name)) => {
                    (Key::parse(old) == *from).then(|| Key::new(namespace, name))
                }
                None => (old == &*from.namespace).then(|| Key::new(new, &from.name)),
            }
        })
    }

    /// The objects that `to` may take over from.
    pub fn predecessors(&self, to: &Key) -> impl Iterator<Item = Key> + use<> {
        let entry = |key: &str| self.0[key].as_str().map(str::trim);
        let same_name = entry(&to.namespace).map(|namespace| Key::new(namespace, &to.name));
        let named = entry(&format!("{}.{}", to.namespace, to.name)).map(Key::parse);
        same_name.into_iter().chain(named)
    }

    pub fn allow(&self, from: &Key, to: &Key) -> bool {
        self.predecessors(to).any(|key| key == *from)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_hands_over_one_object_or_a_whole_namespace() {
        let data = json!({"new": "old\n", "x.web.2": "y/web.1", "z": "y/web.1"});
        let handovers = Handovers::of(json!({"data": data}));
        for (from, to, is_allowed) in [
            ("old/a", "new/a", true),
            ("old/a", "new/b", false),
            ("new/a", "old/a", false),
            ("y/web.1", "x/web.2", true),
            ("y/web.1", "x/web.1", false),
            ("y/web.1", "z/web.1", false),
        ] {
            let allowed = handovers.allow(&Key::parse(from), &Key::parse(to));
            assert_eq!(allowed, is_allowed, "{from} to {to}");
        }
    }
}
