//! The install script leaves a containerd that serves the kubelet, whatever it finds.

use super::fake_computer::Computer;
use super::uninstalling::{fail_at, scripts, succeed};

const CONFIGURATION: &str = "root/etc/containerd/config.toml";

/// Shell code that gives the bundle the archive of containerd 2.0, and that release's defaults.
const CONTAINERD_2: &str = r#"
put release/bin/containerd 755 two
put release/bin/containerd-shim-runc-v2 755 two
tar --create --gzip --file bundle/containerd.tar --directory release bin
put defaults.toml 644 "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
  ShimCgroup = ''
[plugins.'io.containerd.cri.v1.runtime'.cni]"
"#;

fn with_configuration(text: &str) -> Computer {
    let computer = Computer::new();
    computer.prepare(&format!(
        "put {CONFIGURATION} 600 \"$(cat <<'END'\n{text}\nEND\n)\""
    ));
    computer
}

#[track_caller]
fn assert_uses_systemd_cgroups(configuration: &str) {
    assert!(
        configuration.contains("runc.options]\nSystemdCgroup = true\n")
            && configuration.matches("SystemdCgroup").count() == 1,
        "{configuration}"
    );
}

#[test]
fn a_configuration_that_turns_cri_off_loses_that_entry_until_the_uninstallation() {
    let [install, uninstall] = scripts();
    for (list, remaining) in [
        (r#"["cri"]"#, "[]"),
        (
            r#"["opt", "zfs", "cri"]"#,
            r#"["io.containerd.snapshotter.v1.zfs", ]"#,
        ),
        (
            "[\n  'io.containerd.grpc.v1.cri',\n  'zfs',\n]",
            "[\n  \n  'zfs',\n]",
        ),
    ] {
        let computer = with_configuration(&format!(
            "# Docker\ndisabled_plugins = {list}\nroot = '/data'"
        ));
        let before = computer.files();
        fail_at(&computer, &install, "containerd *");
        succeed(&computer, &install);
        let configuration = &computer.files()[CONFIGURATION];
        let kept = format!("disabled_plugins = {remaining}\nroot = '/data'");
        assert!(
            configuration.starts_with("600 ") && configuration.contains(&kept),
            "{configuration}"
        );
        assert!(!configuration.contains(".part"), "{configuration}");
        assert_uses_systemd_cgroups(configuration);

        succeed(&computer, &uninstall);
        assert_eq!(computer.files(), before);
    }
}

#[test]
fn a_configuration_that_leaves_cri_on_is_not_changed() {
    let [install, _] = scripts();
    let computer = with_configuration(
        "#disabled_plugins = ['cri']\ndisabled_plugins = ['zfs']\nrequired_plugins = ['cri']",
    );
    let before = computer.files();
    succeed(&computer, &install);
    assert_eq!(computer.files()[CONFIGURATION], before[CONFIGURATION]);
}

#[test]
fn containerd_2_gets_a_unit_and_systemds_cgroups_and_is_removed_again() {
    let [install, uninstall] = scripts();
    for runc in [
        "put bin/runc 755 :",
        "put conf/usr/local/sbin/runc 755 bundle; tar --create --file bundle/conf.tar --directory conf .",
    ] {
        let computer = Computer::new();
        computer.prepare(CONTAINERD_2);
        computer.prepare(runc);
        computer.prepare("put root/usr/bin/containerd 755 docker");
        let before = computer.files();
        succeed(&computer, &install);
        let installed = computer.files();
        assert_eq!(installed["root/usr/local/bin/containerd"], "755 two");
        assert_eq!(installed["root/usr/bin/containerd"], "755 docker");
        let unit = &installed["root/usr/local/lib/systemd/system/containerd.service"];
        assert!(
            unit.contains("\nExecStart=/usr/local/bin/containerd\n"),
            "{unit}"
        );
        assert_uses_systemd_cgroups(&installed[CONFIGURATION]);

        succeed(&computer, &uninstall);
        assert_eq!(computer.files(), before);
    }
}

#[test]
fn containerd_2_without_runc_stops_the_installation_before_it_has_changed_anything() {
    let [install, _] = scripts();
    let computer = Computer::new();
    computer.prepare(CONTAINERD_2);
    let outside_var_lib = || {
        let mut files = computer.files();
        files.retain(|name, _| !name.starts_with("root/var/lib/"));
        files
    };
    let before = outside_var_lib();
    let output = computer.run(&install);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && message.contains("has no runc"),
        "{message}"
    );
    assert_eq!(outside_var_lib(), before);
}
