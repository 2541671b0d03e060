//! All four providers under churn, while everything around the host misbehaves.

mod backup;
mod churn;
mod copies;
mod disturbance;
mod etcd_restore;
mod hosts;
mod ledger;
mod soak;
mod stand_ins;
mod state_summary;
mod world;
mod wrong_answers;

use disturbance::Disturbance;
use world::World;

#[tokio::test(flavor = "multi_thread")]
async fn every_disturbed_round_ends_as_an_undisturbed_one_does() {
    let mut disturbances = Disturbance::chosen();
    let mut w = World::start().await;
    w.random.shuffle(&mut disturbances);
    for some in disturbances.chunks(6) {
        w.round(some).await;
    }
    w.tear_down().await;
}
