//! The `source` of `plugin.yaml`: where the component is to be found.

use serde::{Deserialize, Serialize};

use crate::kube::names::is_dns_subdomain;
use crate::plugin::oci::OciSource;
use crate::util::Positive;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "Keys")]
pub enum Source {
    /// The number of ConfigMaps that hold the component.
    Chunks(Positive<usize>),
    Oci(Box<OciSource>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Chunks(Positive(1))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    chunks: Option<Positive<usize>>,
    oci: Option<Box<OciSource>>,
}

impl TryFrom<Keys> for Source {
    type Error = &'static str;

    fn try_from(Keys { chunks, oci }: Keys) -> Result<Self, Self::Error> {
        match (chunks, oci) {
            (Some(count), None) => Ok(Self::Chunks(count)),
            (None, Some(oci)) if oci.pull_secret.as_deref().is_none_or(is_dns_subdomain) => {
                Ok(Self::Oci(oci))
            }
            (None, Some(_)) => {
                Err("pullSecret must be the name of a Secret in the plugin namespace")
            }
            _ => Err("source takes either chunks or oci"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::{Digest, yaml};

    fn oci(rest: &str) -> String {
        let digest = Digest::of(b"manifest");
        format!("oci:\n  reference: \"a.example/b:1@{digest}\"\n{rest}")
    }

    #[test]
    fn a_source_is_written_as_it_is_read() {
        let full = oci("  pullSecret: login\n  ca: |\n    a\n    b\n  plainHttp: true\n");
        for text in ["chunks: 2\n".into(), oci(""), full] {
            let source: Source = yaml::read(&text.replace('\n', "\r\n")).unwrap();
            assert_eq!(yaml::write(&source), text);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("oci: {reference: 'a.example/b:1'}".into(), "lacks a digest"),
            ("oci: {pullSecret: a}".into(), "reference"),
            (oci("chunks: 1"), "either chunks or oci"),
            (oci("  insecure: true"), "insecure"),
            (oci("  pullSecret: other/login"), "name of a Secret"),
        ] {
            let error = yaml::read::<Source>(&text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
