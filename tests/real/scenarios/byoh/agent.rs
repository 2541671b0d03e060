//! The agent of a computer: our stand-in in this process, or the original on the computer.

use capwasm_real::Guest;
use capwasm_testbed::{
    Api, Backend,
    standin::byoh::{AgentOnRealComputer, BYO_HOST},
};

use super::computer::Computer;

#[derive(Clone, Copy)]
pub enum Program {
    StandIn,
    Original,
}

pub enum Agent {
    StandIn { _running: AgentOnRealComputer },
    Original(Guest),
}

impl Agent {
    /// Starts an agent, which enrols with the kubeconfig in the namespace of `api`.
    pub async fn start(
        program: Program,
        computer: &Computer,
        server: &str,
        api: &Api,
        kubeconfig: &str,
    ) -> Self {
        let namespace = api.namespace();
        match program {
            Program::StandIn => {
                let agent =
                    AgentOnRealComputer::enrol(computer.clone(), server, namespace, kubeconfig);
                Self::StandIn {
                    _running: agent.await.expect("enrolling"),
                }
            }
            Program::Original => {
                let guest = &computer.guest;
                let agent = Backend::Byo.original().program("agent");
                guest
                    .copy_into("/root", &agent.expect("finding the original agent"))
                    .await;
                guest
                    .write("/root/bootstrap.conf", "0600", kubeconfig)
                    .await;
                let start = format!(
                    "systemd-run --unit=agent --uid=root /root/agent --namespace={namespace} \
                     --bootstrap-kubeconfig=/root/bootstrap.conf --metricsbindaddress=0"
                );
                guest.exec(&start).await;
                Self::Original(guest.clone())
            }
        }
    }

    /// The end of the original's log. The stand-in prints its failures when it is dropped.
    pub async fn log(&self) -> String {
        match self {
            Self::StandIn { .. } => String::new(),
            Self::Original(guest) => {
                guest
                    .exec("journalctl --unit=agent --lines=60 --output=cat")
                    .await
            }
        }
    }

    /// Checks that the agent has met no failure, even one that it got over by trying again.
    pub async fn finish(self, api: &Api) {
        let Self::Original(guest) = &self else {
            return;
        };
        api.wait_event(BYO_HOST, guest.name(), "ResetK8sNodeSucceeded")
            .await;
        let mut warnings = api.events(BYO_HOST, guest.name()).await;
        warnings.retain(|event| event["type"] == "Warning");
        assert!(warnings.is_empty(), "{warnings:#?}\n{}", self.log().await);
    }
}
