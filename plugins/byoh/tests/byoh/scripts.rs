//! The text of the rendered scripts, and how bash reads the values in them.

use std::process::Command;

use super::rendering::script;
use super::*;

const DOWNLOADS: &str = "{{.BundleDownloadPath}}";

fn bash(options: &str, script: &str) -> String {
    let output = Command::new("bash")
        .args([options, script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn what_users_write_stays_text_for_bash_and_for_the_agents_template() {
    for text in [
        "example.com:5000/plain",
        "it's; echo ran; '",
        "$(echo ran) `echo ran` \"$HOME\"",
        "two\nlines\\",
        r"\x27\'",
        "{{.Missing}} {{",
        DOWNLOADS,
        "'@BUNDLE@'",
        "../../é f",
    ] {
        let mut fixture = Fixture::attached(with_installer());
        let changes =
            json!({"metadata": {"annotations": {VERSION: text}}, "spec": {"bundleRepo": text}});
        fixture.patch(CONFIG, "web", changes);
        fixture.pass(CONFIG, "web");
        let template = script(&mut fixture, "install");
        let expanded = template.replacen(DOWNLOADS, "/downloads", 1);
        assert!(expanded != template && !expanded.contains("{{"), "{text}");
        assert!(!script(&mut fixture, "uninstall").contains("{{"));
        bash("-nc", &expanded);

        let lines: Vec<_> = expanded
            .lines()
            .filter(|line| line.starts_with("bundle="))
            .chain([r#"printf %s "$bundle""#])
            .collect();
        assert_eq!(
            bash("-c", &lines.join("\n")),
            format!("{text}/byoh-bundle-ubuntu_20.04.1_x86-64_k8s:{text}")
        );
    }
}

#[test]
fn the_scripts_cover_the_bundle_and_the_system_settings_that_kubeadm_needs() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.pass(CONFIG, "web");
    let [install, uninstall] = ["install", "uninstall"].map(|key| script(&mut fixture, key));
    let packages = "cri-tools kubernetes-cni kubectl kubelet kubeadm";
    for word in ["imgpkg", "conf.tar", "containerd.tar", packages] {
        assert!(install.contains(word), "{word}");
    }
    for word in ["containerd", "swap", "ufw", "modprobe"] {
        assert!(install.contains(word) && uninstall.contains(word), "{word}");
    }
}
