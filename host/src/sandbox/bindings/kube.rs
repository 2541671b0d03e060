//! Implements the WIT interface `kube`.

use wasmtime::Result;
use wasmtime::component::Resource;

use super::capwasm::plugin::kube as wit;
use super::{Fallible, Guest, QueryResource, take};
use crate::kube::{Operator, Side};
use crate::sandbox::call::{Call, Edit, Namespace, Query, Reply, Requirement};

type Handle = Resource<QueryResource>;

impl wit::Host for Guest {
    async fn get(&mut self, query: Handle) -> Fallible<Option<String>> {
        let call = Call::Get(self.resource(&query)?.clone());
        self.try_call(call, take!(Reply::Json(json) => json, or none))
            .await
    }

    async fn list(&mut self, query: Handle) -> Fallible<wit::Page> {
        let call = Call::List(self.resource(&query)?.clone());
        let take = take!(Reply::Page { items, cursor } => wit::Page { items, cursor });
        self.try_call(call, take).await
    }

    async fn create(&mut self, query: Handle, object: String) -> Fallible<String> {
        let call = Call::Create(self.resource(&query)?.clone(), object);
        self.try_call(call, take!(Reply::Json(json) => json)).await
    }

    async fn patch(&mut self, query: Handle, patch: String) -> Fallible<String> {
        let call = Call::Patch(self.resource(&query)?.clone(), patch);
        self.try_call(call, take!(Reply::Json(json) => json)).await
    }

    async fn update(
        &mut self,
        query: Handle,
        stored: String,
        before: String,
        after: String,
    ) -> Fallible<String> {
        let query = self.resource(&query)?.clone();
        let call = Call::Update(query, stored, Edit { before, after });
        self.try_call(call, take!(Reply::Json(json) => json)).await
    }

    async fn delete(&mut self, query: Handle) -> Fallible<bool> {
        let call = Call::Delete(self.resource(&query)?.clone());
        self.try_call(call, take!(Reply::Flag(is_gone) => is_gone))
            .await
    }
}

impl wit::HostQuery for Guest {
    async fn new(&mut self, group: String, kind: String) -> Result<Handle> {
        let bytes = group.len() + kind.len();
        let query = Query {
            group,
            kind,
            ..Query::default()
        };
        self.add_resource(query, bytes)
    }

    async fn set_version(&mut self, query: Handle, version: String) -> Result<()> {
        self.update(&query, version.len(), |query| query.version = Some(version))
    }

    async fn set_namespace(&mut self, query: Handle, name: String) -> Result<()> {
        self.update(&query, name.len(), |query| {
            query.namespace = Namespace::Named(name)
        })
    }

    async fn set_all_namespaces(&mut self, query: Handle) -> Result<()> {
        self.update(&query, 0, |query| query.namespace = Namespace::All)
    }

    async fn set_name(&mut self, query: Handle, name: String) -> Result<()> {
        self.update(&query, name.len(), |query| query.name = Some(name))
    }

    async fn set_workload(&mut self, query: Handle) -> Result<()> {
        self.update(&query, 0, |query| query.side = Side::Workload)
    }

    async fn set_live(&mut self, query: Handle) -> Result<()> {
        self.update(&query, 0, |query| query.live = true)
    }

    async fn only_shared(&mut self, query: Handle) -> Result<()> {
        self.update(&query, 0, |query| query.only_shared = true)
    }

    async fn where_label(
        &mut self,
        query: Handle,
        key: String,
        operator: wit::Operator,
        values: Vec<String>,
    ) -> Result<()> {
        let (requirement, bytes) = requirement(key, operator, values);
        self.update(&query, bytes, |query| query.labels.push(requirement))
    }

    async fn where_field(
        &mut self,
        query: Handle,
        path: String,
        operator: wit::Operator,
        values: Vec<String>,
    ) -> Result<()> {
        let (requirement, bytes) = requirement(path, operator, values);
        self.update(&query, bytes, |query| {
            query.field_requirements.push(requirement)
        })
    }

    async fn select_fields(&mut self, query: Handle, paths: Vec<String>) -> Result<()> {
        self.update(&query, size_of_all(&paths), |query| query.fields = paths)
    }

    async fn set_limit(&mut self, query: Handle, limit: u32) -> Result<()> {
        self.update(&query, 0, |query| query.limit = Some(limit))
    }

    async fn set_cursor(&mut self, query: Handle, cursor: String) -> Result<()> {
        self.update(&query, cursor.len(), |query| query.cursor = Some(cursor))
    }

    async fn set_subresource(&mut self, query: Handle, name: String) -> Result<()> {
        self.update(&query, name.len(), |query| query.subresource = Some(name))
    }

    async fn require_uid(&mut self, query: Handle, uid: String) -> Result<()> {
        self.update(&query, uid.len(), |query| query.uid = Some(uid))
    }

    async fn require_resource_version(&mut self, query: Handle, version: String) -> Result<()> {
        self.update(&query, version.len(), |query| {
            query.resource_version = Some(version)
        })
    }

    async fn drop(&mut self, query: Handle) -> Result<()> {
        self.remove_resource(query).map(drop)
    }
}

/// Converts a requirement, and returns it with its size in memory.
fn requirement(key: String, operator: wit::Operator, values: Vec<String>) -> (Requirement, usize) {
    let bytes = size_of::<Requirement>() + key.len() + size_of_all(&values);
    let operator = match operator {
        wit::Operator::In => Operator::In,
        wit::Operator::NotIn => Operator::NotIn,
        wit::Operator::Exists => Operator::Exists,
        wit::Operator::DoesNotExist => Operator::DoesNotExist,
    };
    let requirement = Requirement {
        key,
        operator,
        values,
    };
    (requirement, bytes)
}

fn size_of_all(texts: &[String]) -> usize {
    size_of_val(texts) + texts.iter().map(String::len).sum::<usize>()
}
