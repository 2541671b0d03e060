//! The benchmark on a few machines. Only its counts are checked, and none of its times.

use std::fs;

use capwasm_testbed::{assert_mentions, process};

async fn bench(arguments: &[&str]) -> (process::Ended, String) {
    let out = process::scratch("bench");
    let mut command = process::command(env!("CARGO_BIN_EXE_capwasm-bench"));
    command.args(["--percent=1", "--repeats=1", "--settled=1s", "--out"]);
    command.arg(out.path()).args(arguments);
    command.env_remove("CAPWASM_UPSTREAM");
    let ended = process::run(command, "").await.unwrap();
    let results = fs::read_to_string(out.path().join("results.jsonl"));
    (ended, results.unwrap_or_default())
}

#[tokio::test]
async fn a_metal_machine_costs_two_patches_more_than_the_floor_and_none_when_settled() {
    let (ended, results) = bench(&["metal", "--only=capwasm,floor"]).await;
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert_mentions(
        &ended.stdout,
        &[
            "| Time to all Ready, of the floor's | `metal` |",
            "| too few repeats |",
            "| Writes while settled | 0 | 0 |",
            "| Requests: delete | 10 | 10 |",
        ],
    );
    let row = |title: &str| {
        let start = format!("| {title} |");
        let cells = ended.stdout.lines().find_map(|it| it.strip_prefix(&start));
        let mut cells = cells.unwrap().split('|');
        [(); 2].map(|()| cells.next().unwrap().trim().parse::<f64>().unwrap())
    };
    // The two record a Server's machine on it, and remove that record. Either can meet a write of
    // the metal manager, and is then sent again.
    let ([ours, floor], [refused_per_machine, _]) =
        (row("Requests: patch"), row("Of those, refused"));
    assert_eq!(
        [ours - (refused_per_machine * 10.0).round(), floor],
        [80.0, 60.0]
    );
    assert_eq!(results.lines().count(), 2);
}

#[tokio::test]
async fn a_mistake_in_the_contenders_is_named_before_anything_runs() {
    for (arguments, cause) in [
        (&["--only=capwasn"][..], "no contender capwasn"),
        (&["--peer", "theirs", "acme", "true"], "no provider acme"),
        (&["--peer", "floor", "metal", "true"], "the label floor"),
        (&["--peer", "theirs", "metal", "true"], "UPSTREAM"),
    ] {
        let (ended, results) = bench(arguments).await;
        assert_eq!((ended.code, &*results), (Some(1), ""));
        assert_mentions(&ended.stderr, &[cause]);
    }
}
