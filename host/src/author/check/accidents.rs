//! The stages with outages, copied objects and deleted Secrets, in which no machine may be lost or leak.

use std::time::Duration;

use anyhow::Result;
use capwasm_testenv::cluster_api::CLUSTER;
use capwasm_testenv::{Client, GroupKind, Object};

use super::differences::{differences, losses};
use super::lifecycle::{DIFFERS_FROM_UNDISTURBED, Lifecycle};
use super::outage::Outage;
use super::run::Run;
use super::setup::Check;
use super::snapshot::{Snapshot, describe_existence, describe_health};
use super::stage::Stage;
use crate::author::progress;
use crate::author::test_cluster::objects::group_kind;
use crate::capi::Role;

/// A twin may never become ready. It has got as far as it will when nothing has been written
/// for as long as the first clusters took to create, and at least for this long.
const MIN_IDLE_TIME: Duration = Duration::from_secs(1);
/// How many passes each subject gets in an outage. Some plugins act only on a repeated failure.
const PASSES_IN_OUTAGE: usize = 3;

impl Check {
    /// Runs each accident once, in at most two lifecycles, and adds those that did no harm to
    /// `survived`. If the plugin is at fault, the error is a [`Failure`](super::failure::Failure).
    pub async fn run_accidents(
        &self,
        undisturbed: &Lifecycle,
        survived: &mut Vec<Stage>,
    ) -> Result<()> {
        let has_backend = undisturbed.has_backend;
        self.begin_lifecycle().await?;
        let mut run = Run::new(self, None);
        if has_backend {
            create(&mut run, Stage::CreateInOutage, undisturbed).await?;
            survived.push(Stage::CreateInOutage);
        } else {
            create(&mut run, Stage::Create, undisturbed).await?;
        }
        let idle_time = undisturbed.creation_time.max(MIN_IDLE_TIME);
        for stage in [Stage::Twin, Stage::Copy] {
            create_and_delete_twin(&mut run, stage, idle_time).await?;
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
                self.begin_lifecycle().await?;
                run = Run::new(self, None);
                create(&mut run, Stage::Create, undisturbed).await?;
            }
            delete_credentials_first(&mut run).await?;
            survived.push(Stage::DeleteCredentialsFirst);
        } else if !has_backend {
            run.begin(Stage::Delete);
            delete(&mut run).await?;
        }
        self.end_lifecycle();
        Ok(())
    }

    fn is_machine(&self, object: &Object) -> bool {
        self.configs.iter().any(|config| {
            let binding = &config.binding;
            binding.spec.role == Role::InfraMachine
                && group_kind(&binding.resource) == object.group_kind()
        })
    }
}

async fn create(run: &mut Run<'_>, stage: Stage, undisturbed: &Lifecycle) -> Result<()> {
    run.begin(stage);
    run.check.apply_manifests().await?;
    run.check.set_paused(false).await?;
    run.settle().await?;
    let created = &undisturbed.snapshots[0];
    let find_problems =
        |snapshot: &Snapshot| vec![(DIFFERS_FROM_UNDISTURBED, snapshot.differences_from(created))];
    run.expect(find_problems).await.map(drop)
}

async fn delete(run: &mut Run<'_>) -> Result<()> {
    let check = run.check;
    check.delete_clusters().await?;
    run.settle().await?;
    let find_problems = |snapshot: &Snapshot| check.problems_after_deletion(snapshot);
    run.expect(find_problems).await.map(drop)
}

async fn create_and_delete_twin(
    run: &mut Run<'_>,
    stage: Stage,
    idle_time: Duration,
) -> Result<()> {
    let check = run.check;
    let Check { objects, twins, .. } = check;
    run.begin(stage);
    let before = check.snapshot().await?;
    // The host would stop a twin that claims the first one's machine, and so hide the plugin's
    // fault. It cannot do that for a twin in another management cluster.
    run.guards_provider_ids = false;
    if stage == Stage::Twin {
        check.apply_twin_manifests().await?;
        check.set_paused(false).await?;
    } else {
        check.copy_live_objects().await?;
    }
    if let Some(pending) = run.run_rounds(&|_| true, idle_time).await?.first() {
        progress::show(&format!(
            "    the twin stays unready, which is allowed: {pending}"
        ));
    }
    let original_health =
        |object: &Object| (!twins.include(object)).then(|| describe_health(object));
    let health_before = before.lines(original_health);
    run.expect(|snapshot| {
        let shared_ids = match stage {
            Stage::Twin => shared_provider_ids(check, snapshot),
            _ => Vec::new(),
        };
        let lost_resources = losses(&snapshot.backend, &before.backend);
        let lost_health = losses(&snapshot.lines(original_health), &health_before);
        vec![
            ("the twin claimed the first one's machine", shared_ids),
            ("the twin changed the first one's resources", lost_resources),
            ("the twin changed the first one's objects", lost_health),
        ]
    })
    .await?;

    for cluster in objects.list(CLUSTER).await? {
        if twins.include(&cluster) {
            objects.delete(&cluster).await?;
        }
    }
    let is_original = |object: &Object| before.objects.iter().any(|it| it.uid() == object.uid());
    run.settle_for(&|object| object.is_terminating() && !is_original(object))
        .await?;
    for object in objects.all().await? {
        if twins.include(&object) {
            objects.destroy(&object).await?;
        }
    }
    run.guards_provider_ids = true;
    let find_problems = |snapshot: &Snapshot| {
        let lost = losses(&snapshot.backend, &before.backend);
        let leaks = differences(&snapshot.backend, &before.backend);
        let changes = differences(&snapshot.lines(original_health), &health_before);
        vec![
            ("deleting the twin harmed the first one's resources", lost),
            ("deleting the twin left something in the backend", leaks),
            ("the objects are not as they were before the twin", changes),
        ]
    };
    // This is also checked before settling, because a cluster that has lost a machine never settles.
    run.expect(find_problems).await?;
    run.settle().await?;
    run.expect(find_problems).await.map(drop)
}

/// Returns a line for each twin to which the plugin has given the provider ID of an original machine.
fn shared_provider_ids(check: &Check, snapshot: &Snapshot) -> Vec<String> {
    let objects = snapshot.objects.iter();
    let machines = objects.filter(|object| check.is_machine(object));
    let (twins, originals): (Vec<&Object>, Vec<&Object>) =
        machines.partition(|object| check.twins.include(object));
    let shared = |first: &Object| {
        let id = first["spec"]["providerID"].as_str()?;
        let manifest = check.manifests.source_of(first);
        let is_stated = manifest.is_some_and(|it| it["spec"]["providerID"] == id);
        let twin = twins.iter().find(|it| it["spec"]["providerID"] == id)?;
        let twin = twin.display_name();
        let first = first.key();
        (!is_stated).then(|| format!("{twin} has {id}, which is the provider ID of {first}"))
    };
    originals.into_iter().filter_map(shared).collect()
}

async fn run_through_outages(run: &mut Run<'_>) -> Result<()> {
    let check = run.check;
    run.begin(Stage::Outage);
    let before = check.snapshot().await?;
    let must_survive = |object: &Object| {
        if check.is_machine(object) {
            describe_health(object)
        } else {
            describe_existence(object)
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
        run.expect(|snapshot| {
            let lost = losses(&snapshot.lines(must_survive), &before.lines(must_survive));
            vec![(format!("objects lost their state while {outage}"), lost)]
        })
        .await?;

        run.settle().await?;
        run.expect(|snapshot| {
            let mut changes = differences(&snapshot.backend, &before.backend);
            let health = snapshot.lines(describe_health);
            changes.extend(differences(&health, &before.lines(describe_health)));
            vec![(format!("it did not recover after {outage}"), changes)]
        })
        .await?;
    }
    Ok(())
}

async fn delete_in_outage(run: &mut Run<'_>) -> Result<()> {
    let check = run.check;
    run.begin(Stage::DeleteInOutage);
    run.restart_host();
    check.delete_clusters().await?;
    run.settle().await?;
    let released = &run.released_in_outage;
    let find_problems = |snapshot: &Snapshot| {
        let leaks = snapshot.backend_changes();
        let mut problems = check.problems_after_deletion(snapshot);
        // The deletion may not have needed the request that failed. Only an inventory can show that.
        let is_harmless = check.options.inventory.is_some() && leaks.is_empty();
        if !released.is_empty() && !is_harmless {
            let details = [released.clone(), leaks].concat();
            problems.insert(0, ("a deletion did not wait for the backend", details));
        }
        problems
    };
    run.expect(find_problems).await.map(drop)
}

async fn delete_credentials_first(run: &mut Run<'_>) -> Result<()> {
    let check = run.check;
    run.begin(Stage::DeleteCredentialsFirst);
    for secret in check.objects.list(GroupKind::SECRET).await? {
        if check.manifests.source_of(&secret).is_some() {
            check.objects.delete(&secret).await?;
        }
    }
    // Credentials in the memo would hide their loss.
    run.restart_host();
    run.resync().await?;
    delete(run).await
}
