//! Renders cluster templates as clusterctl does.

use anyhow::{Context, Result};
use serde_json::Value;

/// Fills in `${NAME}`, `${NAME=default}` and `${NAME:=default}`, and parses the documents.
pub fn render(template: &str, variables: &[(&str, &str)]) -> Result<Vec<Value>> {
    let mut yaml = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        let (inside, after) = after.split_once('}').context("a `${` is never closed")?;
        let (name, default) = match inside.split_once('=') {
            Some((name, default)) => (name.trim_end_matches(':'), Some(default)),
            None => (inside, None),
        };
        let given = variables
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| *value);
        yaml += before;
        yaml += given
            // For clusterctl, an empty default is no default.
            .or(default.filter(|default| !default.is_empty()))
            .with_context(|| format!("the template needs {name}"))?;
        rest = after;
    }
    Ok(serde_saphyr::from_multiple(&(yaml + rest))?)
}
