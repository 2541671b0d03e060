//! The Roles and bindings of a plugin that lets other users read its subjects' objects.

use capwasm_testenv::Client;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;

use crate::author::test_cluster::objects::Objects;
use crate::kube::CallResult;
use crate::kube::names::{DEFAULT_PLUGIN_NAMESPACE, PLUGIN_LABEL, plugin_role_name};
use crate::reconcile::ControllerConfig;
use crate::reconcile::reader::rbac::{READER_LABEL, bindings, roles};
use crate::sandbox::ReaderScope;

/// Creates the plugin's ClusterRole, which the reader roles need as their owner. It has no rules,
/// because the check runs the plugin as an administrator.
pub async fn install_plugin_role(
    objects: &Objects,
    configs: &[ControllerConfig],
) -> CallResult<()> {
    let Some(config) = configs.first() else {
        return Ok(());
    };
    let plugin = &config.revision.plugin;
    let mut role = ClusterRole::default();
    role.metadata.name = Some(plugin_role_name(plugin, DEFAULT_PLUGIN_NAMESPACE));
    role.metadata.labels = Some([(PLUGIN_LABEL.into(), plugin.to_string())].into());
    objects.create(json!(role)).await.map(drop)
}

/// Removes the reader roles and bindings. A run that found them would make different writes.
pub async fn remove_all(objects: &Objects) -> CallResult<()> {
    for scope in ReaderScope::ALL {
        for resource in [bindings(scope), roles(scope)] {
            for object in objects.list_resource(&resource).await? {
                if object.label(READER_LABEL).is_some() {
                    objects.destroy(&object).await?;
                }
            }
        }
    }
    Ok(())
}
