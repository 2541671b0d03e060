//! Which plugin is in charge of which kind.
//!
//! Claims stand in each `WasmPlugin`'s status, so a restart does not change who holds them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shelf::Shelf;
use super::status;
use crate::cache::Read;
use crate::load::{Reason, Refusal};
use crate::model::description::{Description, Role};
use crate::model::error::Code;
use crate::model::names::qualified;
use crate::model::path::{FieldPath, Projection};
use crate::model::selection::{Predicate, Selection, Window};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    group: String,
    kind: String,
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    finalizer: Option<String>,
}

impl Claim {
    fn is_on_same_kind(&self, other: &Self) -> bool {
        self.group == other.group && self.kind == other.kind
    }
}

pub fn of_description(description: &Description) -> Vec<Claim> {
    let in_charge = description
        .controllers
        .iter()
        .filter(|spec| spec.is_in_charge());
    let claims = in_charge.map(|spec| Claim {
        group: spec.group.clone(),
        kind: spec.kind.clone(),
        role: spec.role,
        finalizer: spec.finalizer.clone(),
    });
    claims.collect()
}

fn of_status(wasm_plugin: &Value) -> Vec<Claim> {
    Vec::deserialize(&wasm_plugin["status"]["claims"]).unwrap_or_default()
}

/// Refuses a revision that wants what another plugin holds.
pub async fn check_rivals(shelf: &mut Shelf<'_>, wanted: &[Claim]) -> Result<(), Refusal> {
    let fields = Projection::new([FieldPath::of(&["status", "claims"])]);
    for other in shelf.list(&status::resource(), None, fields).await? {
        let held = of_status(&other.value());
        let contested = wanted
            .iter()
            .find(|claim| held.iter().any(|h| h.is_on_same_kind(claim)));
        if let Some(claim) = contested.filter(|_| other.key != *shelf.plugin) {
            let (other, kind) = (&other.key.name, qualified(&claim.kind, &claim.group));
            let message = format!(
                "plugin {other} holds a finalizer or a role on {kind}; remove one of the two"
            );
            return Err(Reason::Conflict.because(message));
        }
    }
    Ok(())
}

/// Refuses a revision after which nobody would release a finalizer that objects carry.
pub async fn check_finalizers(
    shelf: &mut Shelf<'_>,
    description: &Description,
) -> Result<(), Refusal> {
    let wanted = of_description(description);
    for held in of_status(&status::get_or_create(shelf).await?) {
        let is_kept =
            |claim: &Claim| claim.is_on_same_kind(&held) && claim.finalizer == held.finalizer;
        let Some(finalizer) = &held.finalizer else {
            continue;
        };
        if wanted.iter().any(is_kept) || description.ceded_finalizers.contains(finalizer) {
            continue;
        }
        let resource = match shelf.cache.discover(&held.group, &held.kind, &[]).await {
            Err(error) if error.code == Code::UnknownKind => continue,
            found => found?.resource,
        };
        let carrying = Selection {
            predicates: [Predicate::equals(&["metadata", "finalizers"], finalizer)].into(),
            fields: Projection::metadata(&["uid"]),
            ..Selection::default()
        };
        let read = Read {
            window: Window::FIRST,
            ..Read::of(carrying)
        };
        if let Some(object) = shelf
            .tracker
            .list(shelf.cache, &resource, read)
            .await?
            .first()
        {
            let (kind, key) = (&held.kind, &object.key);
            let message = format!(
                "the revision drops the finalizer {finalizer}, which {kind} {key} still carries"
            );
            return Err(Reason::FinalizerInUse.because(message));
        }
    }
    Ok(())
}
