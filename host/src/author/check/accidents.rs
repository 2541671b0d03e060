//! The stages in which ordinary accidents must cost no machine and leak none.

use std::time::Duration;

use super::differences::{differences, losses};
use super::life::{Life, UNLIKE_UNDISTURBED};
use super::objects::Item;
use super::outage::Outage;
use super::run::Run;
use super::setup::Check;
use super::stage::Stage;
use super::state::{State, existence, health};
use super::{crds, progress};
use crate::capi::controller_spec::Role;
use crate::kube::metadata::is_terminating;

/// A twin may never become ready. It has got as far as it will when nothing has been written
/// for as long as the first clusters took to create, and at least for this long.
const SHORTEST_SILENCE: Duration = Duration::from_secs(1);
/// How many passes each subject gets in an outage. Some plugins act only on a repeated failure.
const PASSES_IN_OUTAGE: usize = 3;

impl Check {
    /// Takes at most two lives, and adds each accident that did no harm to `survived`. The error
    /// is a [`Failure`](super::Failure) if it is the plugin's.
    pub async fn have_accidents(
        &self,
        undisturbed: &Life,
        survived: &mut Vec<Stage>,
    ) -> anyhow::Result<()> {
        let has_backend = undisturbed.has_backend;
        self.begin_life().await?;
        let mut run = Run::new(self, None);
        if has_backend {
            create(&mut run, Stage::CreateInOutage, undisturbed).await?;
            survived.push(Stage::CreateInOutage);
        } else {
            create(&mut run, Stage::Create, undisturbed).await?;
        }
        let silence = undisturbed.creation_time.max(SHORTEST_SILENCE);
        for stage in [Stage::Twin, Stage::Copy] {
            live_beside_twin(&mut run, stage, silence).await?;
            survived.push(stage);
        }
        if has_backend {
            run_through_outages(&mut run).await?;
            survived.push(Stage::Outage);
            delete_in_outage(&mut run).await?;
            survived.push(Stage::DeleteInOutage);
        }

        if self.manifests.secrets().next().is_some() {
            if has_backend {
                self.begin_life().await?;
                run = Run::new(self, None);
                create(&mut run, Stage::Create, undisturbed).await?;
            }
            delete_credentials_first(&mut run).await?;
            survived.push(Stage::DeleteCredentialsFirst);
        } else if !has_backend {
            run.begin(Stage::Delete);
            delete(&mut run).await?;
        }
        self.end_life();
        Ok(())
    }

    fn is_machine(&self, item: &Item) -> bool {
        self.configs.iter().any(|config| {
            let binding = &config.binding;
            binding.spec.role == Role::InfraMachine && binding.resource.is_same_kind(&item.resource)
        })
    }
}

async fn create(run: &mut Run<'_>, stage: Stage, undisturbed: &Life) -> anyhow::Result<()> {
    run.begin(stage);
    run.check.apply_manifests().await?;
    run.check.set_paused(false).await?;
    run.settle().await?;
    let created = &undisturbed.states[0];
    let judge = |state: &State| vec![(UNLIKE_UNDISTURBED, state.compared_with(created))];
    run.expect(judge).await.map(drop)
}

async fn delete(run: &mut Run<'_>) -> anyhow::Result<()> {
    let check = run.check;
    check.delete_clusters().await?;
    run.settle().await?;
    run.expect(|state| check.remains(state)).await.map(drop)
}

async fn live_beside_twin(
    run: &mut Run<'_>,
    stage: Stage,
    silence: Duration,
) -> anyhow::Result<()> {
    let check = run.check;
    let Check {
        objects,
        manifests,
        twins,
        ..
    } = check;
    run.begin(stage);
    let before = check.state().await?;
    // The host would stop a twin that claims the first one's machine, and so hide the plugin's
    // fault. It cannot do that for a twin in another management cluster.
    run.guards_provider_ids = false;
    if stage == Stage::Twin {
        twins.apply_manifests(objects, manifests).await?;
        check.set_paused(false).await?;
    } else {
        twins.copy_live_objects(objects, manifests).await?;
    }
    if let Some(pending) = run.run_until_stalled(silence).await?.first() {
        progress::show(&format!(
            "    the twin stays unready, which is allowed: {pending}"
        ));
    }
    let first = |item: &Item| (!twins.include(item)).then(|| health(item));
    run.expect(|state| {
        let shared_ids = match stage {
            Stage::Twin => shared_provider_ids(check, state),
            _ => Vec::new(),
        };
        vec![
            ("the twin claimed the first one's machine", shared_ids),
            (
                "the twin changed the first one's resources",
                losses(&state.backend, &before.backend),
            ),
            (
                "the twin changed the first one's objects",
                losses(&state.lines(first), &before.lines(first)),
            ),
        ]
    })
    .await?;

    for mut cluster in objects.list(&crds::clusters()).await? {
        if twins.include(&cluster) {
            objects.delete(&mut cluster).await?;
        }
    }
    let is_first = |item: &Item| before.objects.iter().any(|it| it.uid() == item.uid());
    run.settle_for(&|item| is_terminating(item) && !is_first(item))
        .await?;
    for mut item in objects.all().await? {
        if twins.include(&item) {
            objects.destroy(&mut item).await?;
        }
    }
    run.guards_provider_ids = true;
    let judge = |state: &State| {
        vec![
            (
                "deleting the twin harmed the first one's resources",
                losses(&state.backend, &before.backend),
            ),
            (
                "deleting the twin left something in the backend",
                differences(&state.backend, &before.backend),
            ),
            (
                "the objects are not as they were before the twin",
                differences(&state.lines(first), &before.lines(first)),
            ),
        ]
    };
    // Before settling too, which a cluster that has lost a machine would try until the timeout.
    run.expect(judge).await?;
    run.settle().await?;
    run.expect(judge).await.map(drop)
}

/// A line for each twin to which the plugin has given the provider ID of a first machine.
fn shared_provider_ids(check: &Check, state: &State) -> Vec<String> {
    let machines = state.objects.iter().filter(|item| check.is_machine(item));
    let (twins, firsts): (Vec<&Item>, Vec<&Item>) =
        machines.partition(|item| check.twins.include(item));
    let shared = |first: &Item| {
        let id = first["spec"]["providerID"].as_str()?;
        let manifest = check.manifests.source_of(first);
        let is_stated = manifest.is_some_and(|it| it["spec"]["providerID"] == id);
        let twin = twins.iter().find(|it| it["spec"]["providerID"] == id)?;
        let (twin, first) = (twin.name(), &first.key);
        (!is_stated).then(|| format!("{twin} has {id}, which is the provider ID of {first}"))
    };
    firsts.into_iter().filter_map(shared).collect()
}

async fn run_through_outages(run: &mut Run<'_>) -> anyhow::Result<()> {
    let check = run.check;
    run.begin(Stage::Outage);
    let before = check.state().await?;
    let lasting = |item: &Item| {
        if check.is_machine(item) {
            health(item)
        } else {
            existence(item)
        }
    };
    for outage in Outage::ALL {
        // Otherwise the plugin could answer from its memo, and never meet this outage.
        run.restart_host();
        run.outage = Some(outage);
        for _ in 0..PASSES_IN_OUTAGE {
            run.resync().await?;
        }
        run.outage = None;
        run.expect(|state| {
            let lost = losses(&state.lines(lasting), &before.lines(lasting));
            vec![(format!("objects lost their state while {outage}"), lost)]
        })
        .await?;

        run.settle().await?;
        run.expect(|state| {
            let mut changes = differences(&state.backend, &before.backend);
            changes.extend(differences(&state.lines(health), &before.lines(health)));
            vec![(format!("it did not recover after {outage}"), changes)]
        })
        .await?;
    }
    Ok(())
}

async fn delete_in_outage(run: &mut Run<'_>) -> anyhow::Result<()> {
    let check = run.check;
    run.begin(Stage::DeleteInOutage);
    run.restart_host();
    check.delete_clusters().await?;
    run.settle().await?;
    let released = &run.released_in_outage;
    let judge = |state: &State| {
        let leaks = differences(&state.backend, &state.baseline);
        let mut problems = check.remains(state);
        // A request may have been one that the deletion can do without. Only an inventory tells.
        let is_harmless = check.inventory.is_some() && leaks.is_empty();
        if !released.is_empty() && !is_harmless {
            let details = [released.clone(), leaks].concat();
            problems.insert(0, ("a deletion did not wait for the backend", details));
        }
        problems
    };
    run.expect(judge).await.map(drop)
}

async fn delete_credentials_first(run: &mut Run<'_>) -> anyhow::Result<()> {
    let Check {
        objects, manifests, ..
    } = run.check;
    run.begin(Stage::DeleteCredentialsFirst);
    for mut item in objects.all().await? {
        if item.resource.kind == "Secret" && manifests.source_of(&item).is_some() {
            objects.delete(&mut item).await?;
        }
    }
    // Credentials in the memo would hide their loss.
    run.restart_host();
    run.resync().await?;
    delete(run).await
}
