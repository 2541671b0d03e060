//! Answers TokenReviews, SubjectAccessReviews and SelfSubjectAccessReviews.

use serde_json::{Value, json};

use super::{Action, User};
use crate::{
    json::Json,
    resource::Resource,
    state::State,
    status::{Result, Status},
};

impl State {
    /// Returns `review` with its status filled in.
    pub fn review(&self, caller: &User, resource: &Resource, mut review: Value) -> Result<Value> {
        let spec = &review["spec"];
        review["status"] = match &*resource.kind {
            "TokenReview" => match self.authenticate(spec["token"].text()) {
                Ok(User { name, groups }) => {
                    json!({"authenticated": true, "user": {"username": name, "groups": groups}})
                }
                Err(status) if status.code == Status::UNSUPPORTED => return Err(status),
                Err(_) => json!({"user": {}, "error": "invalid bearer token"}),
            },
            "SelfSubjectAccessReview" => self.review_access(caller, spec),
            _ => {
                let user = User {
                    name: spec["user"].text().into(),
                    groups: spec["groups"].texts().map(String::from).collect(),
                };
                self.review_access(&user, spec)
            }
        };
        review["apiVersion"] = resource.api_version().into();
        review["kind"] = resource.kind.clone().into();
        review.set_default("metadata", json!({}));
        Ok(review)
    }

    fn review_access(&self, user: &User, spec: &Value) -> Value {
        let permissions = self.permissions(user);
        if let Some(url) = spec
            .get("nonResourceAttributes")
            .filter(|it| it.is_object())
        {
            return json!({"allowed": permissions.allow_url(url["verb"].text(), url["path"].text())});
        }
        let attribute = |name: &str| spec["resourceAttributes"][name].text();
        let resource = match attribute("subresource") {
            "" => attribute("resource").into(),
            subresource => format!("{}/{subresource}", attribute("resource")),
        };
        let action = Action {
            verb: attribute("verb"),
            group: attribute("group"),
            resource: &resource,
            namespace: attribute("namespace"),
            name: attribute("name"),
        };
        json!({"allowed": permissions.allow(&action)})
    }
}
