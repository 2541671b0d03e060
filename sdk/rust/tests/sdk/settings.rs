//! Tests that settings are converted to the requested types, and that unknown keys are rejected.

use std::collections::BTreeMap;

use super::*;

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Settings {
    verify: bool,
    port: Option<u16>,
    token: String,
    zones: Vec<String>,
    weights: BTreeMap<String, f64>,
    mode: Option<Mode>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Manual,
}

/// Returns the settings as the plugin decoded them, in JSON.
fn read(settings: Value) -> Result<Value, String> {
    let echo = |settings: Settings| Ok(Plugin::new("echo", json!(settings).to_string()));
    let host = FakeHost::new(echo, settings).map_err(|error| error.to_string())?;
    Ok(serde_json::from_str(host.plugin().description()["version"].as_str().unwrap()).unwrap())
}

#[test]
fn a_value_becomes_the_type_that_is_asked_for() {
    for (key, given, expected) in [
        ("verify", json!("true"), json!(true)),
        ("verify", json!("false"), json!(false)),
        ("port", json!("8080"), json!(8080)),
        ("port", Value::Null, Value::Null),
        ("token", Value::Null, json!("")),
        ("token", json!(8080), json!("8080")),
        ("token", json!(false), json!("false")),
        ("token", json!("1.10"), json!("1.10")),
        ("zones", json!([1, "b"]), json!(["1", "b"])),
        ("zones", json!(r#"["a"]"#), json!(["a"])),
        ("weights", json!({"a": "0.5"}), json!({"a": 0.5})),
        ("mode", json!("manual"), json!("manual")),
    ] {
        assert_eq!(read(json!({key: given})).unwrap()[key], expected);
    }
}

#[test]
fn an_error_names_the_key_and_not_the_value() {
    for (settings, expected) in [
        (
            json!({"verfy": true}),
            "unknown setting `verfy`; there are: verify, port, token, zones, weights, mode",
        ),
        (
            json!({"verify": "hunter2"}),
            "setting `verify`: expected true or false",
        ),
        (
            json!({"port": "hunter2"}),
            "setting `port`: expected a number",
        ),
        (
            json!({"port": 70000}),
            "setting `port`: expected a number that fits",
        ),
        (
            json!({"mode": "hunter2"}),
            "setting `mode`: expected one of: manual",
        ),
        (
            json!({"weights": {"a": []}}),
            "setting `weights`: setting `a`: expected a number",
        ),
    ] {
        assert_eq!(read(settings).unwrap_err(), expected);
    }
}

#[test]
fn a_plugin_without_settings_accepts_none() {
    let error = FakeHost::new(
        |()| Ok(Plugin::new("plain", "1")),
        json!({"region": "north"}),
    )
    .err()
    .unwrap();
    assert_eq!(
        error.to_string(),
        "unknown setting `region`; there are none"
    );
}
