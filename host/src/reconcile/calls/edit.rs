//! Writes the edits that a plugin gives as an object before and after them.

use super::host_state::HostState;
use super::target::json_object;
use crate::capi::rules::edit::{Update, merge_patch};
use crate::kube::{CallResult, FieldPath};
use crate::sandbox::call::Edit;
use crate::sandbox::{Query, Reply};

impl HostState {
    pub(super) fn stage_edit(&mut self, edit: &Edit) -> CallResult<()> {
        let before = json_object(&edit.before)?;
        let after = json_object(&edit.after)?;
        match merge_patch(self.subject.staged.wanted(), &before, &after) {
            Some(patch) => self.subject.stage(&patch),
            None => Ok(()),
        }
    }

    pub(super) async fn update(
        &mut self,
        mut query: Query,
        stored: &str,
        edit: &Edit,
    ) -> CallResult<Reply> {
        let stored = json_object(stored)?;
        let before = json_object(&edit.before)?;
        let patch = merge_patch(&stored, &before, &json_object(&edit.after)?);
        let keys = |path: String| Ok(FieldPath::parse(&path)?.segments().to_vec());
        let fields = std::mem::take(&mut query.fields).into_iter().map(keys);
        let fields = fields.collect::<CallResult<Vec<_>>>()?;
        let subresource = query.subresource.take();
        let version = query.resource_version.take();
        let update = Update::new(stored, patch, &fields, subresource, version);
        let mut update = update.map_err(|stop| self.stopped(stop))?;
        while let Some(step) = update.next_step() {
            let query = Query {
                subresource: step.subresource,
                uid: query.uid.clone().or(step.uid),
                resource_version: step.version,
                ..query.clone()
            };
            let reply = self.patch(query, &step.patch.to_string()).await?;
            update.written(reply.objects().pop().unwrap_or_default());
        }
        Ok(Reply::Json(update.result().to_string()))
    }
}
