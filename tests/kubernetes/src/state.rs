//! Everything that one simulated API server knows. One lock guards it, so each request is atomic.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    auth::{self, Credential, User},
    json::Json,
    kinds,
    read::Snapshot,
    resource::Resource,
    store::Store,
    write::Write,
};

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub resources: Vec<Arc<Resource>>,
    pub credentials_by_token: HashMap<String, Credential>,
    /// The lists that are being read page by page. A continue token holds an index into them.
    pub snapshots: Vec<Snapshot>,
    /// The manifest that was last applied to each object on the server side.
    pub applied_by_uid: HashMap<String, Value>,
    /// Whether a change may have left work for the controllers.
    pub has_controller_work: bool,
    pub unsupported: Vec<String>,
}

impl State {
    /// The state of a new cluster, with its built-in namespaces and roles.
    pub fn new() -> Self {
        let mut state = Self {
            resources: kinds::built_in_resources().map(Arc::new).collect(),
            ..Self::default()
        };
        let namespaces = ["default", "kube-node-lease", "kube-public", "kube-system"]
            .map(|name| serde_json::json!({"kind": "Namespace", "metadata": {"name": name}}));
        let user = User::controller();
        for object in namespaces.into_iter().chain(auth::default_policy()) {
            let mut resources = state.resources.iter();
            let resource = resources.find(|resource| resource.kind == object["kind"].text());
            let resource = resource.expect("a built-in kind").clone();
            let created = state.create(&Write::new(&user, &resource, ""), object);
            created.expect("a valid built-in object");
        }
        state
    }

    pub fn find_served(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Resource>> {
        let mut served = self.served(group);
        served
            .find(|resource| resource.plural == plural && resource.version == version)
            .cloned()
    }

    pub fn served(&self, group: &str) -> impl Iterator<Item = &Arc<Resource>> {
        let resources = self.resources.iter();
        resources.filter(move |resource| resource.group == group && resource.is_served())
    }
}
