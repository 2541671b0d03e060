//! Takes a request through authorization to the code for its verb.

use serde_json::Value;

use crate::{
    auth::{Action, User},
    read::{Query, View},
    request::{Request, Target},
    resource::{Definition, qualify},
    state::State,
    status::{Result, Status},
    watch::Watch,
    write::Write,
};

pub enum Reply {
    Body(u16, Vec<u8>),
    Watch(Box<Watch>),
}

impl Reply {
    pub fn json(code: u16, body: &Value) -> Self {
        Self::Body(code, serde_json::to_vec(body).expect("a value is JSON"))
    }
}

impl State {
    /// Answers a request, and then lets the controllers finish the work that it causes.
    pub fn handle(&mut self, user: &User, request: &Request) -> Reply {
        let result = request
            .check_supported()
            .and_then(|()| match &request.target {
                Some(target) => self.handle_resource(user, request, target),
                None => self.discover(request),
            });
        let reply = result.unwrap_or_else(|status| self.refuse(request, &status));
        self.run_controllers();
        reply
    }

    pub fn refuse(&mut self, request: &Request, status: &Status) -> Reply {
        if status.code == Status::UNSUPPORTED {
            let note = format!("{} {}: {}", request.verb, request.uri, status.message);
            self.unsupported.push(note);
        }
        Reply::json(status.code, &status.to_json())
    }

    fn handle_resource(
        &mut self,
        user: &User,
        request: &Request,
        target: &Target,
    ) -> Result<Reply> {
        self.authorize(user, request, target)?;
        let resource = self.find_served(&target.group, &target.version, &target.plural);
        let resource = resource.ok_or_else(|| self.unserved(&target.group))?;
        let is_across_namespaces = resource.namespaced && target.namespace.is_empty();
        if !resource.namespaced && !target.namespace.is_empty()
            || is_across_namespaces && !["list", "watch"].contains(&request.verb)
        {
            return Err(Status::unknown_path());
        }
        let is_read = ["get", "list", "watch"].contains(&request.verb);
        match (&resource.definition, &*target.subresource, request.verb) {
            (Definition::Review, "", "create") => {
                return Ok(Reply::json(
                    201,
                    &self.review(user, &resource, request.json()?)?,
                ));
            }
            (_, "token", "create") if resource.id() == "serviceaccounts" => {
                return Ok(Reply::json(
                    201,
                    &self.issue_token(target, request.json()?)?,
                ));
            }
            (Definition::Unimplemented, "", _) if is_read => {}
            (Definition::BuiltIn(_) | Definition::Custom(_), "", _) => {}
            (_, "status", "get" | "update" | "patch") if resource.has_status => {}
            (Definition::Custom(_), subresource, _) if subresource != "scale" => {
                return Err(Status::not_found(&resource.id(), &target.name));
            }
            _ => return Err(Status::unsupported("this verb on this resource")),
        }

        let view = View {
            resource: resource.clone(),
            metadata_only: request.wants_metadata_only(),
        };
        let write = Write::from_request(user, &resource, request, target)?;
        let (code, object) = match request.verb {
            "list" => return self.list(&Query::parse(view, request, target)?, request),
            "watch" => return self.watch(Query::parse(view, request, target)?, request),
            "get" => (200, self.get(&resource, &target.namespace, &target.name)?),
            "create" if target.name.is_empty() => (201, self.create(&write, request.json()?)?),
            "update" => (200, self.replace(&write, &target.name, request.json()?)?),
            "patch" => self.patch(&write, &target.name, request)?,
            "delete" => return self.handle_delete(write, &target.name, &request.json()?, &view),
            _ => return Err(Status::unsupported("this verb")),
        };
        Ok(Reply::json(code, &view.present(&object)))
    }

    fn authorize(&self, user: &User, request: &Request, target: &Target) -> Result<()> {
        let action = Action {
            verb: request.verb,
            group: &target.group,
            resource: &target.resource(),
            namespace: target.authorized_namespace(),
            name: request.authorized_name(),
        };
        if self.permissions(user).allow(&action) {
            return Ok(());
        }
        let scope = match action.namespace {
            "" => "at the cluster scope".into(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let why = format!(
            "User {:?} cannot {} resource {:?} in API group {:?} {scope}",
            user.name, action.verb, action.resource, action.group
        );
        let resource = qualify(&target.plural, &target.group);
        Err(Status::forbidden(&resource, action.name, why))
    }
}
