//! A new provider's name, and how it replaces the example's name in a project.

use std::fmt;
use std::str::FromStr;

use super::language::Language;
use crate::capi::outcome::camel_case;
use crate::kube::names::{check_plugin_name, is_dns_label};

/// With a longer name, the finalizer of its machines would exceed Kubernetes' 63 characters.
const MAX_LENGTH: usize = 24;

#[derive(Clone, Debug)]
pub struct ProviderName(String);

impl FromStr for ProviderName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let starts_with_letter = text.starts_with(|c: char| c.is_ascii_lowercase());
        if !(starts_with_letter && is_dns_label(text) && text.len() <= MAX_LENGTH) {
            return Err(format!(
                "use up to {MAX_LENGTH} lower-case letters, digits and inner hyphens, starting with a letter"
            ));
        }
        check_plugin_name(text)?;
        Ok(Self(text.into()))
    }
}

impl fmt::Display for ProviderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl ProviderName {
    /// Returns the prefix of the provider's kinds.
    pub fn camel_case(&self) -> String {
        camel_case(&self.0)
    }

    /// Replaces the example's name in the text or the path of one of its files.
    pub fn apply(&self, language: Language, text: &str) -> String {
        let camel_case = self.camel_case();
        let language_suffix = format!("-{}", language.key());
        let joined = camel_case.to_lowercase();
        // The text is scanned only once, because the name may itself contain the word.
        let mut rewritten = String::new();
        let mut rest = text;
        let spellings = ["example", "Example"];
        while let Some(at) = spellings.iter().filter_map(|word| rest.find(word)).min() {
            let (before, word) = rest.split_at(at);
            rest = &word["example".len()..];
            let is_resource = rest.starts_with("machine") || rest.starts_with("cluster");
            rewritten += before;
            rewritten += if word.starts_with('E') {
                &camel_case
            } else if is_resource {
                &joined
            } else {
                &self.0
            };
            rest = rest.strip_prefix(&language_suffix).unwrap_or(rest);
        }
        rewritten + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_replaces_the_examples_in_every_spelling() {
        let text = "example-go example://1 ExampleMachine examplemachines exampleclusters";
        let apply = |name: ProviderName| name.apply(Language::Go, text);
        let plain = "acme acme://1 AcmeMachine acmemachines acmeclusters";
        assert_eq!(apply("acme".parse().unwrap()), plain);
        let odd = "e-2--b e-2--b://1 E2BMachine e2bmachines e2bclusters";
        assert_eq!(apply("e-2--b".parse().unwrap()), odd);
        let alike =
            "my-example my-example://1 MyExampleMachine myexamplemachines myexampleclusters";
        assert_eq!(apply("my-example".parse().unwrap()), alike);
    }

    #[test]
    fn a_name_must_suit_a_folder_a_kind_and_a_finalizer() {
        for bad in ["", "Acme", "1up", "a_b", "a-", "../a", "é", &"a".repeat(25)] {
            assert!(bad.parse::<ProviderName>().is_err(), "{bad:?}");
        }
        let longest: ProviderName = "a".repeat(MAX_LENGTH).parse().unwrap();
        let finalizer = format!("{longest}machine.infrastructure.cluster.x-k8s.io");
        assert!(crate::kube::names::is_qualified_name(&finalizer));
    }
}
