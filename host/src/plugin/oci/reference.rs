//! Where an artifact is in an OCI registry.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use crate::util::Digest;

/// The many names of Docker Hub become this one.
pub const DOCKER_HUB: &str = "docker.io";

/// `REGISTRY/REPOSITORY[:TAG][@DIGEST]`. No registry or tag is ever implied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// A host, and perhaps a port.
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Reference {
    /// The repository's root in the distribution API.
    pub fn url(&self, plain_http: bool) -> Url {
        let scheme = if plain_http { "http" } else { "https" };
        let host = match &*self.registry {
            DOCKER_HUB => "registry-1.docker.io",
            other => other,
        };
        let url = format!("{scheme}://{host}/v2/{}/", self.repository).parse();
        url.expect("its parts were checked")
    }
}

pub fn canonical_registry(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    match &*name {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.into(),
        _ => name,
    }
}

impl FromStr for Reference {
    type Err = String;

    /// The error never quotes `text`, in which somebody may have put a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected a reference such as registry.example.com/team/plugin";
        let invalid = |why: &str| Err(format!("{expected}: {why}"));
        let text = text.trim();
        let text = text.strip_prefix("oci://").unwrap_or(text);
        if text.contains("://") {
            return invalid("leave out the scheme");
        }
        let (name, digest) = split(text, '@');
        if digest.is_some_and(|rest| rest.contains(['/', '@'])) {
            return invalid("credentials do not belong in it");
        }
        let Some((registry, path)) = name.split_once('/').filter(|(host, _)| is_registry(host))
        else {
            return invalid("it must begin with the registry's host and a slash");
        };
        let (repository, tag) = split(path, ':');
        if repository.len() > 255 || !repository.split('/').all(is_path_component) {
            return invalid("a repository has lower-case letters, digits, and inner . _ - or /");
        }
        if !tag.is_none_or(is_tag) {
            return invalid("a tag has up to 128 letters, digits, _ and inner . or -");
        }
        let Ok(digest) = digest.map(|text| text.to_owned().try_into()).transpose() else {
            return invalid("a digest is sha256: and 64 hexadecimal digits");
        };
        let registry = canonical_registry(registry);
        Ok(Self {
            repository: if registry == DOCKER_HUB && !repository.contains('/') {
                format!("library/{repository}")
            } else {
                repository.into()
            },
            registry,
            tag: tag.map(Into::into),
            digest,
        })
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator)
        .map_or((text, None), |(head, tail)| (head, Some(tail)))
}

/// As for Docker, a lone word is no host but the start of a repository.
fn is_registry(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
    (text.contains(['.', ':']) || text == "localhost")
        && text.chars().all(is_allowed)
        && Url::parse(&format!("https://{text}")).is_ok()
}

fn is_path_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128
        && text.starts_with(is_word)
        && text.chars().all(|c| is_word(c) || ".-".contains(c))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

/// A reference with a digest. A tag beside that is for people, and is never looked up.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pinned(Reference);

impl Pinned {
    pub fn reference(&self) -> &Reference {
        &self.0
    }

    /// The digest of the artifact's manifest, not of the component in it.
    pub fn digest(&self) -> &Digest {
        self.0.digest.as_ref().expect("it was checked")
    }
}

impl FromStr for Pinned {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let reference: Reference = text.parse()?;
        match reference.digest {
            Some(_) => Ok(Self(reference)),
            None => Err(format!(
                "{reference} lacks a digest, and a tag can be moved; \
                 add the @sha256:… that `capwasm push` or `oras resolve` prints"
            )),
        }
    }
}

impl TryFrom<String> for Pinned {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Serialize for Pinned {
    /// Unquoted, YAML would fold it away from its key, where no search finds the two.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_saphyr::DoubleQuoted(self.0.to_string()).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_leads_to_its_repository() {
        let pinned = format!("a.example/b:V1.0_x@{}", Digest::of(b""));
        for (text, url) in [
            (&*pinned, "https://a.example/v2/b/"),
            (" oci://A.example/b/c\r\n", "https://a.example/v2/b/c/"),
            ("localhost/a--b__c.d", "https://localhost/v2/a--b__c.d/"),
            ("registry:5000/b:1", "https://registry:5000/v2/b/"),
            ("[::1]:5000/b", "https://[::1]:5000/v2/b/"),
            ("docker.io/b", "https://registry-1.docker.io/v2/library/b/"),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!(reference.url(false).as_str(), url);
            assert_eq!(reference.to_string().parse(), Ok(reference));
        }
    }

    #[test]
    fn a_mistake_is_named_without_echoing_credentials() {
        for (text, word) in [
            ("", "host"),
            ("team/plugin:1", "host"),
            ("a.example", "host"),
            ("a.example:port/b", "host"),
            ("a.example#x/b", "host"),
            ("https://a.example/b", "scheme"),
            ("me:hunter2@a.example/b", "credentials"),
            ("a.example/", "repository"),
            ("a.example/Team", "repository"),
            ("a.example/b/../c", "repository"),
            ("a.example/b?c", "repository"),
            ("a.example/b:", "tag"),
            ("a.example/b:1/../2", "tag"),
            ("a.example/b@sha256:12", "digest"),
        ] {
            let error = text.parse::<Reference>().unwrap_err();
            let why = error.split_once(": ").unwrap().1;
            assert!(why.contains(word), "{text}: {error}");
            assert!(!why.contains("hunter2"), "{text}: {error}");
        }
    }
}
