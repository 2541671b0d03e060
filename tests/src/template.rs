//! Renders cluster templates as clusterctl does.

use anyhow::{Context, Result, bail};
use serde_json::Value;

/// Fills in `${NAME}`, `${NAME=default}` and `${NAME:=default}`, and parses the documents.
/// A default may hold variables too, and it also replaces an empty value.
pub fn render(template: &str, variables: &[(&str, &str)]) -> Result<Vec<Value>> {
    let mut yaml = template.to_owned();
    // Going backwards fills in a default before the variable that it belongs to.
    for (start, _) in template.rmatch_indices("${") {
        let length = yaml[start..].find('}').context("a `${` is never closed")?;
        let value = value_of(&yaml[start + 2..start + length], variables)?;
        yaml.replace_range(start..=start + length, &value);
    }
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

fn value_of(expression: &str, variables: &[(&str, &str)]) -> Result<String> {
    let (name, default) = expression.split_once('=').unwrap_or((expression, ""));
    let name = name.trim_end_matches(':');
    let given = variables.iter().find(|(key, _)| *key == name);
    match given {
        Some((_, value)) if !value.is_empty() => Ok((*value).to_owned()),
        // For clusterctl, an empty default is no default.
        None if default.is_empty() => bail!("the template needs {name}"),
        _ => Ok(default.to_owned()),
    }
}
