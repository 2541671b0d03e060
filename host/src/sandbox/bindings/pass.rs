//! Implements the WIT interface `pass`.

use wasmtime::Result;

use super::capwasm::plugin::pass as wit;
use super::{Fallible, Guest, millis, nothing, take};
use crate::capi::provider_results::FailureDomain;
use crate::capi::{Condition, ContractResult, CoreKind, Phase};
use crate::sandbox::call::{Call, Edit, Reader, Reply};

impl Guest {
    async fn context(&mut self, kind: CoreKind, fields: Vec<String>) -> Fallible<Option<String>> {
        let call = Call::Context(kind, fields);
        self.try_call(call, take!(Reply::Json(json) => json, or none))
            .await
    }

    async fn report(&mut self, result: ContractResult) -> Fallible<()> {
        self.try_call(Call::SetResult(result), nothing).await
    }
}

impl wit::Host for Guest {
    async fn current_phase(&mut self) -> Result<wit::Phase> {
        let phase = self.call_or_trap(Call::Phase, take!(Reply::Phase(phase) => phase));
        Ok(match phase.await? {
            Phase::Normal => wit::Phase::Normal,
            Phase::Delete => wit::Phase::Delete,
            Phase::Paused => wit::Phase::Paused,
        })
    }

    async fn subject(&mut self) -> Result<String> {
        self.call_or_trap(Call::Subject, take!(Reply::Json(json) => json))
            .await
    }

    async fn settings(&mut self) -> Result<String> {
        self.call_or_trap(Call::Settings, take!(Reply::Json(json) => json))
            .await
    }

    async fn lane(&mut self) -> Result<u32> {
        let lane = self.call_or_trap(Call::Lane, take!(Reply::Number(lane) => lane));
        Ok(lane.await?.try_into()?)
    }

    async fn cluster(&mut self, fields: Vec<String>) -> Fallible<Option<String>> {
        self.context(CoreKind::Cluster, fields).await
    }

    async fn machine(&mut self, fields: Vec<String>) -> Fallible<Option<String>> {
        self.context(CoreKind::Machine, fields).await
    }

    async fn bootstrap_data(&mut self) -> Fallible<Option<wit::Bootstrap>> {
        let take =
            take!(Reply::Bootstrap { data, format } => wit::Bootstrap { data, format }, or none);
        self.try_call(Call::BootstrapData, take).await
    }

    async fn mark(&mut self) -> Fallible<wit::SubjectMark> {
        let take = take!(Reply::Mark { text, name } => wit::SubjectMark { text, name });
        self.try_call(Call::Mark, take).await
    }

    async fn check_owner(
        &mut self,
        what: String,
        mark: Option<String>,
        provider_id: Option<String>,
    ) -> Fallible<()> {
        let call = Call::CheckOwner {
            what,
            mark,
            provider_id,
        };
        self.try_call(call, nothing).await
    }

    async fn set_backend(&mut self, id: String) -> Fallible<()> {
        self.try_call(Call::SetBackend(id), nothing).await
    }

    async fn check_backend(&mut self, id: String) -> Fallible<bool> {
        let take = take!(Reply::Flag(is_recorded) => is_recorded);
        self.try_call(Call::CheckBackend(id), take).await
    }

    async fn report_backend_unavailable(&mut self) -> Result<()> {
        self.call_or_trap(Call::ReportBackendUnavailable, nothing)
            .await
    }

    async fn set_reader(&mut self, reader: Option<wit::Reader>) -> Fallible<()> {
        let reader = reader.map(|reader| Reader {
            user: reader.user,
            subject: reader.subject,
            secrets: reader.secrets,
        });
        self.try_call(Call::SetReader(reader), nothing).await
    }

    async fn stage(&mut self, patch: String) -> Fallible<()> {
        self.try_call(Call::Stage(patch), nothing).await
    }

    async fn stage_edit(&mut self, before: String, after: String) -> Fallible<()> {
        let call = Call::StageEdit(Edit { before, after });
        self.try_call(call, nothing).await
    }

    async fn state(&mut self) -> Fallible<String> {
        self.try_call(Call::State, take!(Reply::Json(json) => json))
            .await
    }

    async fn set_state(&mut self, state: String) -> Fallible<()> {
        self.try_call(Call::SetState(state), nothing).await
    }

    async fn claim_address(&mut self, request: String) -> Fallible<Option<String>> {
        let take = take!(Reply::Json(json) => json, or none);
        self.try_call(Call::ClaimAddress(request), take).await
    }

    async fn set_node_provider_id(&mut self, node: String, id: String) -> Fallible<()> {
        let call = Call::SetNodeProviderId { node, id };
        self.try_call(call, nothing).await
    }

    async fn save(&mut self) -> Fallible<()> {
        self.try_call(Call::Save, nothing).await
    }

    async fn set_condition(&mut self, condition: wit::Condition) -> Fallible<()> {
        let condition = Condition {
            type_: condition.type_,
            status: condition.status,
            reason: condition.reason,
            message: condition.message,
            severity: condition.severity,
        };
        self.try_call(Call::SetCondition(condition), nothing).await
    }

    async fn remove_condition(&mut self, type_: String) -> Result<()> {
        self.call_or_trap(Call::RemoveCondition(type_), nothing)
            .await
    }

    async fn set_provisioned(&mut self) -> Fallible<()> {
        self.report(ContractResult::Provisioned).await
    }

    async fn set_provider_id(&mut self, id: String) -> Fallible<()> {
        self.report(ContractResult::ProviderId(id)).await
    }

    async fn set_addresses(&mut self, addresses: Vec<wit::Address>) -> Fallible<()> {
        let pairs = addresses.into_iter().map(|a| (a.type_, a.address));
        self.report(ContractResult::Addresses(pairs.collect()))
            .await
    }

    async fn set_failure_domain(&mut self, name: String) -> Fallible<()> {
        self.report(ContractResult::FailureDomain(name)).await
    }

    async fn set_control_plane_endpoint(&mut self, host: String, port: u16) -> Fallible<()> {
        self.report(ContractResult::ControlPlaneEndpoint { host, port })
            .await
    }

    async fn set_failure_domains(&mut self, domains: Vec<wit::FailureDomain>) -> Fallible<()> {
        let domains = domains.into_iter().map(|domain| FailureDomain {
            name: domain.name,
            control_plane: domain.control_plane,
            attributes: domain.attributes,
        });
        self.report(ContractResult::FailureDomains(domains.collect()))
            .await
    }

    async fn set_terminal_failure(&mut self, reason: String, message: String) -> Fallible<()> {
        self.report(ContractResult::TerminalFailure { reason, message })
            .await
    }

    async fn block_move(&mut self, blocked: bool) -> Result<()> {
        self.call_or_trap(Call::BlockMove(blocked), nothing).await
    }

    async fn requeue_after(&mut self, delay_ms: u64) -> Result<()> {
        self.call_or_trap(Call::RequeueAfter(millis(delay_ms)), nothing)
            .await
    }
}
