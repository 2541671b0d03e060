//! Every controller but the host, which an administrator restarts around a restore.

use capwasm_testbed::{
    Fleet,
    standin::{Hold, Stopped, byoh::Agent},
};
use futures::future::join_all;

pub struct StandIns<'a> {
    agents: &'a [Agent],
    agents_away: Vec<Hold>,
    stopped: Vec<Stopped<'a>>,
}

impl<'a> StandIns<'a> {
    pub async fn stop(fleet: &'a Fleet, agents: &'a [Agent]) -> Self {
        let agents_away = join_all(agents.iter().map(Agent::go_offline)).await;
        let mut stopped = join_all(agents.iter().map(|agent| agent.pace().stop())).await;
        stopped.push(fleet.capi.pace().stop().await);
        stopped.push(fleet.manager.pace().stop().await);
        stopped.push(fleet.ipam.pace().stop().await);
        Self {
            agents,
            agents_away,
            stopped,
        }
    }

    /// The agents stay offline until the result is dropped.
    pub async fn restart(self) -> Vec<Hold> {
        join_all(self.stopped.into_iter().map(Stopped::restart)).await;
        join_all(self.agents.iter().map(Agent::restart)).await;
        self.agents_away
    }
}
