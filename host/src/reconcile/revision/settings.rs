//! A revision's settings, and which parts of them are kept from tenants.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use url::Url;

use crate::reconcile::sharing::allowed_namespaces::AllowedNamespaces;
use crate::sandbox::Origin;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// All settings, as the text of a JSON object.
    pub json: String,
    /// The namespaces that may get each setting whose Secret is confined to some namespaces.
    pub confined: BTreeMap<String, AllowedNamespaces>,
}

impl Settings {
    /// Returns the keys that passes in this Namespace do not get.
    pub fn withheld_from(&self, namespace: &Value) -> Vec<String> {
        let confined = self.confined.iter();
        let withheld = confined.filter(|(_, allowed)| !allowed.include(namespace));
        withheld.map(|(key, _)| key.clone()).collect()
    }

    pub fn json_without(&self, keys: &[String]) -> String {
        if keys.is_empty() {
            return self.json.clone();
        }
        let mut settings: Map<_, _> = serde_json::from_str(&self.json).unwrap_or_default();
        settings.retain(|key, _| !keys.contains(key));
        Value::from(settings).to_string()
    }
}

/// Keeps the URLs in an administrator's settings out of text that tenants read. It holds each
/// setting's name, with the origin of a URL in it.
#[derive(Default)]
pub struct SettingUrls(Vec<(String, String)>);

impl SettingUrls {
    /// `settings` is a JSON object.
    pub fn in_json(settings: &str) -> Self {
        let settings: Map<String, Value> = serde_json::from_str(settings).unwrap_or_default();
        let mut urls = Self::default();
        for (name, value) in &settings {
            urls.collect(name, value);
        }
        urls
    }

    fn collect(&mut self, name: &str, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.collect(name, item)),
            Value::Object(fields) => fields.values().for_each(|field| self.collect(name, field)),
            Value::String(text) => {
                let url = Url::parse(text.trim()).ok();
                let origin = url.and_then(|url| Origin::of(&url).ok());
                self.0
                    .extend(origin.map(|it| (name.into(), it.to_string())));
            }
            _ => {}
        }
    }

    /// Replaces each such URL, with its path, by the name of its setting.
    pub fn hide(&self, mut text: String) -> String {
        for (name, origin) in &self.0 {
            let mut from = 0;
            while let Some(start) = text[from..].find(origin).map(|offset| from + offset) {
                from = start + origin.len();
                let rest = &text[from..];
                let is_end = |c: char| c.is_whitespace() || "\"'`".contains(c);
                let rest = &rest[..rest.find(is_end).unwrap_or(rest.len())];
                let rest = rest.trim_end_matches([':', ';', ',', '.', ')']);
                // Any other continuation is a longer host name or another port.
                if rest.is_empty() || rest.starts_with(['/', '?']) {
                    let replacement = format!("[the URL in the setting {name}]");
                    text.replace_range(start..from + rest.len(), &replacement);
                    from = start + replacement.len();
                }
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settings_url_is_replaced_with_its_path_and_other_urls_stay() {
        let urls = SettingUrls::in_json(r#"{"url": " https://A.example/api\n", "zone": "a"}"#);
        let hidden = urls.hide("GET https://a.example/vms/105: refused".into());
        assert_eq!(hidden, "GET [the URL in the setting url]: refused");
        let hidden = urls.hide("add `- https://a.example` for https://a.example.".into());
        let expected = "add `- [the URL in the setting url]` for [the URL in the setting url].";
        assert_eq!(hidden, expected);
        let others = "https://a.example.org/x or https://a.example:8443";
        assert_eq!(urls.hide(others.into()), others);
    }
}
