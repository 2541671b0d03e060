//! Checks a custom resource against the CEL rules in `x-kubernetes-validations`.

use serde::Deserialize;

use super::Node;
use crate::{
    expression::Scope,
    status::{FieldErrors, Result},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    rule: String,
    message: Option<String>,
    /// The field that the error is reported on, relative to the rule's own field.
    #[serde(default)]
    field_path: String,
}

impl Node<'_> {
    pub(super) fn check_rules(&self, errors: &mut FieldErrors) -> Result<()> {
        if self.value.is_null() || self.is_unchanged() {
            return Ok(());
        }
        if !self.schema.rules.is_empty() {
            self.check_own_rules(errors)?;
        }
        let children = self.children();
        children
            .iter()
            .try_for_each(|child| child.check_rules(errors))
    }

    fn check_own_rules(&self, errors: &mut FieldErrors) -> Result<()> {
        let mut scope = Scope::new();
        scope.bind("self", self.value);
        if let Some(old) = self.old {
            scope.bind("oldSelf", old);
        }
        for Rule {
            rule,
            message,
            field_path,
        } in &self.schema.rules
        {
            // A transition rule applies only where there is an old value.
            if self.old.is_none() && rule.contains("oldSelf") {
                continue;
            }
            let (suffix, why) = match (scope.evaluate(rule)?, message) {
                (Ok(cel::Value::Bool(true)), _) => continue,
                (Ok(_), Some(message)) => (field_path.as_str(), message.clone()),
                (Ok(_), None) => (field_path.as_str(), format!("failed rule: {rule}")),
                (Err(error), _) => {
                    let name = message.as_ref().unwrap_or(rule);
                    ("", format!("{error} evaluating rule: {name}"))
                }
            };
            let path = format!("{}{suffix}", self.path);
            errors.invalid(path.trim_start_matches('.'), &*self.schema.r#type, why);
        }
        Ok(())
    }
}
