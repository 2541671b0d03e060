//! Replaces a running provider with the same provider in another language, while machines are
//! created and deleted.

use std::cell::{Cell, RefCell};

use futures::future::join_all;

use super::support::*;

/// The number of concurrent loops. Each creates a machine, deletes its previous one, and repeats.
const WORKERS: usize = 4;

#[tokio::test]
async fn a_live_provider_goes_from_rust_to_go_to_python_to_typescript() {
    for language in LANGUAGES {
        example(language).pack().await.unwrap();
    }
    let mut w = World::start(LANGUAGES[0]).await;
    let process = w.host.id();
    let names = RefCell::new(Vec::new());
    let rounds = Cell::new(0);
    let is_over = Cell::new(false);
    let add = async |name: &str| {
        names.borrow_mut().push(format!("tenant/{name}"));
        w.add_machine(name).await;
    };

    let churn = join_all((0..WORKERS).map(async |worker| {
        let name = |number: usize| format!("churn-{worker}-{number}");
        add(&name(0)).await;
        w.wait_ready(&name(0)).await;
        for number in (1..).take_while(|_| !is_over.get()) {
            add(&name(number)).await;
            w.wait_ready(&name(number)).await;
            w.delete_machine(&name(number - 1)).await;
            rounds.update(|rounds| rounds + 1);
        }
    }));
    let swaps = async {
        for language in &LANGUAGES[1..] {
            // The old plugin creates this VM, but the reply is held back until after the swap.
            let name = format!("before-{language}");
            let creation = Calls::changing().with("name", &format!("tenant/{name}"));
            let hold = w.vms.inject(creation.once(), Effect::HoldReply);
            add(&name).await;
            hold.wait_hits(1).await;
            let digest = w.bed.install(&example(language)).await;
            w.bed.wait_running("example", &digest).await;
            drop(hold);
            w.wait_ready(&name).await;

            let enough = rounds.get() + 2 * WORKERS;
            eventually(
                &format!("machines to come and go in {language}"),
                async || {
                    (rounds.get() >= enough)
                        .then_some(())
                        .ok_or(format!("{rounds:?}"))
                },
            )
            .await;
            let last = w.host.passes_of(MACHINE, &name).pop().unwrap();
            assert!(digest.contains(last.field("revision").unwrap()), "{last:?}");
        }
        is_over.set(true);
    };
    tokio::join!(churn, swaps);

    let remaining = WORKERS + LANGUAGES.len() - 1;
    let is_settled =
        |all: &[Object]| all.len() == remaining && all.iter().all(|m| m.holds("Ready"));
    let machines = w.wait_list(MACHINE, is_settled).await;
    let mut claimed = Vec::from_iter(machines.iter().map(|m| m.text("/spec/providerID")));
    let vms = w.vms.holdings("vms");
    let mut present = Vec::from_iter(vms.iter().map(|vm| format!("example://{}", vm.id)));
    claimed.sort();
    present.sort();
    assert_eq!(claimed, present);

    names.borrow_mut().sort();
    assert_eq!(w.vms_made(), names.take(), "each machine has had one VM");
    assert_eq!(w.vms.history("balancers").len(), 1);
    w.assert_leaves_nothing().await;
    assert!(w.host.is_running() && w.host.id() == process);
}
