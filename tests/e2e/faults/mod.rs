//! All four providers under churn, while everything around the host misbehaves.

mod census;
mod churn;
mod disturbance;
mod hosts;
mod soak;
mod world;

use disturbance::Disturbance;
use world::World;

#[tokio::test(flavor = "multi_thread")]
async fn every_disturbed_round_ends_as_an_undisturbed_one_does() {
    let mut w = World::start().await;
    let mut disturbances = Disturbance::ALL;
    w.random.shuffle(&mut disturbances);
    for some in disturbances.chunks(4) {
        w.round(some).await;
    }
    w.tear_down().await;
}
