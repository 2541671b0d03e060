//! The RBAC around a plugin that gives its subjects readers.

use serde_json::json;

use super::objects::Objects;
use crate::kube::error::CallResult;
use crate::kube::metadata::label;
use crate::kube::names::{DEFAULT_PLUGIN_NAMESPACE, PLUGIN_LABEL, plugin_role_name};
use crate::reconcile::controller::config::ControllerConfig;
use crate::reconcile::reader::rbac::{READER_LABEL, bindings, roles};
use crate::sandbox::grants::reader_scope::ReaderScope;

/// The roles of readers need it as their owner. The check itself acts as an administrator.
pub async fn install_plugin_role(
    objects: &Objects,
    configs: &[ControllerConfig],
) -> CallResult<()> {
    let Some(config) = configs.first() else {
        return Ok(());
    };
    let plugin = &config.revision.plugin;
    let name = plugin_role_name(plugin, DEFAULT_PLUGIN_NAMESPACE);
    let metadata = json!({"name": name, "labels": {PLUGIN_LABEL: plugin}});
    let resource = roles(ReaderScope::Cluster);
    let role =
        json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata});
    objects.create(&role).await.map(drop)
}

/// Without this, a life would find those of the one before it, and make other writes.
pub async fn remove_all(objects: &Objects) -> CallResult<()> {
    for scope in ReaderScope::EACH {
        for resource in [bindings(scope), roles(scope)] {
            for mut item in objects.list(&resource).await? {
                if label(&item, READER_LABEL).is_some() {
                    objects.destroy(&mut item).await?;
                }
            }
        }
    }
    Ok(())
}
