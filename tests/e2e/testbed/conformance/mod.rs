//! Sends the same requests to the API server simulator and to a real API server, and requires the
//! same answers. The requests are in the YAML files beside this one.

mod client;

use std::{fs, panic::AssertUnwindSafe, time::Duration};

use capwasm_testbed::{Bed, Flavour, eventually, tools};
use client::{Client, Step};
use serde_json::{Value, json};

use crate::differences::differences_between;

/// Later tables use the CRD that the first one creates.
const TABLES: [&str; 7] = [
    "schemas", "writes", "reads", "built_in", "deletion", "access", "crds",
];

/// The real namespace controller waits for five seconds before it begins.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(45);
/// Once the test has failed, it waits less for each further difference.
const TIMEOUT_AFTER_FAILURE: Duration = Duration::from_secs(8);

#[tokio::test]
async fn the_simulator_answers_as_a_real_api_server_does() {
    let real_bed = Bed::lease(Flavour::DEFAULT.on_real_server(), &[]).await;
    let simulated_bed = Bed::simulated().await;
    let mut real = Client::new(&real_bed).await;
    let mut simulated = Client::new(&simulated_bed).await;
    let mut differences = Vec::new();
    for table in TABLES {
        let file = tools::source(format!("tests/e2e/testbed/conformance/{table}.yaml"));
        let steps: Vec<Step> = serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
        for step in steps {
            let of_simulator = simulated.send(&step).await;
            if step.eventually {
                let timeout = if differences.is_empty() {
                    CONTROLLER_TIMEOUT
                } else {
                    TIMEOUT_AFTER_FAILURE
                };
                // If the answers never agree, the comparison below reports how they differ.
                let _ = tokio::time::timeout(timeout, wait_for_answer(&real, &step, &of_simulator))
                    .await;
            }
            let of_real = real.send(&step).await;
            let mut found = differences_between(&of_simulator, &of_real, "");
            if of_real["code"] != step.code {
                found.push(format!("expected the code {}, got {of_real}", step.code));
            }
            if !found.is_empty() {
                let Step { send, body, .. } = step;
                let difference = format!("{table}: {send} {body}\n  {}", found.join("\n  "));
                eprintln!("{difference}");
                differences.push(difference);
            }
        }
    }
    assert!(differences.is_empty(), "{} steps differ", differences.len());
}

#[tokio::test]
async fn a_request_that_the_simulator_does_not_implement_fails_the_test() {
    for step in [
        json!({"send": "POST $core/pods", "body": {"metadata": {"name": "web"}}}),
        json!({"send": "GET /apis/batch/v1/jobs"}),
        json!({"send": "GET $core/secrets?watch=true&sendInitialEvents=true"}),
        json!({"send": "GET $core/secrets?fieldSelector=type%3DOpaque"}),
        json!({"send": "DELETE $core/secrets"}),
        json!({"send": "PATCH /api/v1/namespaces/tenant", "type": "strategic-merge-patch+json"}),
    ] {
        let bed = Bed::simulated().await;
        let step: Step = serde_json::from_value(step).unwrap();
        let answer = Client::new(&bed).await.send(&step).await;
        assert_eq!(answer["code"], 501, "{}", step.send);
        let ending = std::panic::catch_unwind(AssertUnwindSafe(|| drop(bed)));
        assert!(ending.is_err(), "{} went unnoticed", step.send);
    }
}

/// Repeats a step, without remembering its answers, until it gets this one.
async fn wait_for_answer(client: &Client, step: &Step, wanted: &Value) {
    eventually(&step.send, async || {
        let answer = client.clone().send(step).await;
        if answer == *wanted {
            Ok(())
        } else {
            Err(answer.to_string())
        }
    })
    .await;
}
