//! The audit log, in the format of kube-apiserver and with the fields that the test bed reads.

use std::{fs::File, io::Write, sync::Arc};

use serde_json::{Value, json};

use crate::{auth::User, json::Json, request::Request};

/// The test bed's own user, whose requests are left out.
const UNAUDITED_USER: &str = "admin";

/// A request whose arrival has been logged. Dropping it logs its completion.
pub struct AuditedRequest {
    pub code: u16,
    log: Arc<File>,
    event: Value,
}

impl AuditedRequest {
    pub fn begin(log: &Arc<File>, user: &User, request: &Request) -> Option<Self> {
        let target = request.target.as_ref()?;
        if user.name == UNAUDITED_USER {
            return None;
        }
        let mut object = json!({
            "resource": target.plural, "subresource": target.subresource,
            "namespace": target.authorized_namespace(), "name": request.authorized_name(),
        });
        object.omit_empty(&["subresource"]);
        let mut audited = Self {
            code: 200,
            log: log.clone(),
            event: json!({
                "auditID": fastrand::u64(..).to_string(), "verb": request.verb,
                "requestURI": request.uri.to_string(), "user": {"username": user.name},
                "objectRef": object,
            }),
        };
        audited.log_stage("RequestReceived");
        let body = request.json().unwrap_or_default();
        audited.event["objectRef"].set_default("name", body.name());
        audited.event["requestObject"] = body;
        Some(audited)
    }

    fn log_stage(&mut self, stage: &str) {
        self.event["stage"] = stage.into();
        let line = format!("{}\n", self.event);
        let written = self.log.as_ref().write_all(line.as_bytes());
        written.expect("writing the audit log");
    }
}

impl Drop for AuditedRequest {
    fn drop(&mut self) {
        self.event["responseStatus"] = json!({"code": self.code});
        self.log_stage("ResponseComplete");
    }
}
