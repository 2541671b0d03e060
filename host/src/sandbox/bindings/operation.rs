//! Implements the WIT interface `operation`.

use super::capwasm::plugin::operation as wit;
use super::{Fallible, Guest, nothing, take};
use crate::capi::rules::operation::OperationCall;
use crate::sandbox::call::{Call, Reply};

impl Guest {
    async fn operate(&mut self, call: OperationCall) -> Fallible<()> {
        self.try_call(Call::Operation(call), nothing).await
    }
}

impl wit::Host for Guest {
    async fn last(&mut self) -> Fallible<Option<String>> {
        let take = take!(Reply::Json(json) => json, or none);
        self.try_call(Call::Operation(OperationCall::Last), take)
            .await
    }

    async fn check(&mut self, name: String) -> Fallible<()> {
        self.operate(OperationCall::Check(name)).await
    }

    async fn begin(
        &mut self,
        name: String,
        repeatable: bool,
        data: Option<String>,
    ) -> Fallible<()> {
        let call = OperationCall::Begin {
            name,
            repeatable,
            data,
        };
        self.operate(call).await
    }

    async fn accept(&mut self, job: Option<String>, data: Option<String>) -> Fallible<()> {
        self.operate(OperationCall::Accept { job, data }).await
    }

    async fn abort(&mut self, refused: Option<bool>) -> Fallible<()> {
        self.operate(OperationCall::Abort { refused }).await
    }

    async fn report(&mut self, state: String, reason: String, message: String) -> Fallible<()> {
        let call = OperationCall::Report {
            state,
            reason,
            message,
        };
        self.operate(call).await
    }

    async fn restore(&mut self, operation: Option<String>) -> Fallible<()> {
        self.operate(OperationCall::Restore(operation)).await
    }
}
