//! A `WasmPlugin` shows the effective settings and grants, and the site files that are ignored.

use crate::host::world::*;

#[tokio::test]
async fn the_status_shows_the_running_revisions_settings_and_grants_without_secrets() {
    let w = World::start(widget_probe()).await;
    w.system()
        .create(SECRET, "keys", secret("from-a-secret"))
        .await;
    let reference = json!({"secretRef": {"name": "keys", "key": "value"}});
    let settings = json!({"region": "north", "token": "written-inline", "login": reference});
    let origin = "https://a.example";
    w.configure(json!({"settings": settings, "grants": {"http": [origin]}}))
        .await;
    let plugin = w.system().get(WASM_PLUGIN, "probe").await;
    let status = &plugin["status"];
    assert_eq!(status["site"], "probe-site");
    assert_eq!(status["settings"]["region"], "north");
    assert_eq!(status["settings"]["token"], "[hidden]");
    assert_eq!(status["settings"]["login"], reference);
    assert_eq!(
        status["grants"]["http"],
        json!(["http://127.0.0.1:*", origin])
    );
    assert_mentions(&status["grants"]["management"].to_string(), &["widgets"]);
    for value in ["from-a-secret", "written-inline"] {
        assert!(!status.to_string().contains(value), "{status}");
    }

    let missing = json!({"secretRef": {"name": "missing", "key": "value"}});
    let site = json!({"settings": {"region": "south", "login": missing}, "grants": {"http": ["https://b.example"]}});
    w.bed.write_site("probe", &site.to_string()).await;
    let plugin = w.wait_unready("probe", "MissingSecret", &[]).await;
    assert_eq!(plugin["status"]["settings"]["region"], "north");
    assert_eq!(
        plugin["status"]["grants"]["http"],
        json!(["http://127.0.0.1:*"])
    );

    w.system().delete(CONFIG_MAP, "probe-site").await;
    let plugin = w.wait_version("1").await;
    assert!(plugin["status"]["site"].is_null() && plugin["status"]["settings"]["region"].is_null());
}

#[tokio::test]
async fn a_site_file_that_the_host_does_not_read_is_reported_until_it_has_gone() {
    let w = World::start_real(widget_probe()).await;
    let system = w.system();
    let data = |key: &str| json!({"data": {key: "settings: {version: stray}"}});
    let wait_message = async |words: &str| {
        let check = |plugin: &Object| match words {
            "" => plugin.message("Ready").is_empty(),
            _ => plugin.message("Ready").contains(words),
        };
        let plugin = w.bed.wait_plugin("probe", check).await;
        assert!(plugin.holds("Ready"), "{plugin:?}");
        assert_eq!(plugin.text("/status/version"), "1");
    };
    system
        .create(CONFIG_MAP, "unrelated", data("website.yaml"))
        .await;
    for (name, key) in [
        ("prob-site", "site.yaml"),
        ("probe-config", "site.yml"),
        ("site-probe", "values"),
    ] {
        system.create(CONFIG_MAP, name, data(key)).await;
        wait_message(&format!("ignores {key} in ConfigMap {name};")).await;
        system.delete(CONFIG_MAP, name).await;
        wait_message("").await;
    }
    system.patch(CONFIG_MAP, "probe", data("site.yaml")).await;
    wait_message("site.yaml in ConfigMap probe;").await;
    let table = w
        .bed
        .kubectl(&["get", "wasmplugins", "-n", PLUGIN_NAMESPACE], "")
        .await;
    assert_mentions(&table, &["only the key site.yaml of ConfigMap probe-site"]);
    let event = system
        .wait_event(WASM_PLUGIN, "probe", "StraySiteFile")
        .await;
    assert_eq!(event.text("/type"), "Warning");

    system
        .create(CONFIG_MAP, "probe-site", data("site.yml"))
        .await;
    w.wait_unready("probe", "InvalidManifest", &["only under site.yml"])
        .await;
}
