//! The uninstall script leaves a computer as the install script found it.

use super::fake_computer::Computer;
use super::rendering::script;
use super::*;

/// Shell code that creates the files which the computer had before. The bundle overwrites all of
/// them but `fstab`.
const OWNERS_FILES: &str = "
put root/etc/fstab 640 '/dev/sda2 none swap sw 0 0'
put root/etc/sysctl.d/99-kubernetes.conf 600 owner
put 'root/etc/with space é' 444 owner
put root/usr/bin/twice 710 owner
put root/usr/local/bin/containerd 4750 owner
put root/etc/systemd/system/containerd.service 664 owner
put root/opt/kubectl/kubectl 700 owner
chmod 710 root/opt/kubectl
ln -s nowhere root/etc/crictl.yaml
touch state/enabled state/active
";

/// Shell code that leaves what a real Node has left after `kubeadm reset`, and after its agent.
const NODES_LEFTOVERS: &str = "
rm -f root/etc/cni/net.d/*
put root/etc/cni/net.d/10-pods.conflist 644 node
put root/etc/kubernetes/cloud.conf 600 node
put root/run/kubeadm/kubeadm-join-config.yaml 640 node
put root/var/lib/containerd/image 600 node
put root/var/log/pods/web/0.log 640 node
touch root/sys/class/net/cni0 state/kubepods.slice
put state/net.ipv4.conf.all.route_localnet 644 1
sed -i '$i :KUBE-FIREWALL - [0:0]\\n[0:0] -A INPUT -j KUBE-FIREWALL\\n[0:0] -A KUBE-FIREWALL -j DROP' state/iptables
sed -i '$i :CNI-9fc1 - [0:0]\\n[0:0] -A FORWARD -j CNI-9fc1' state/iptables
";

pub fn scripts() -> [String; 2] {
    let mut fixture = Fixture::attached(with_installer());
    fixture.pass(CONFIG, "web");
    ["install", "uninstall"].map(|key| script(&mut fixture, key))
}

#[track_caller]
pub fn succeed(computer: &Computer, script: &str) {
    let output = computer.run(script);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Runs a script up to the first command that matches the pattern, which fails.
#[track_caller]
pub fn fail_at(computer: &Computer, script: &str, pattern: &str) {
    computer.prepare(&format!("put state/failure 644 '{pattern}'"));
    assert!(!computer.run(script).status.success(), "{pattern}");
    computer.prepare("rm state/failure");
}

#[test]
fn overwritten_files_are_restored_with_their_modes_even_after_two_installations() {
    let [install, uninstall] = scripts();
    for owners_files in [OWNERS_FILES, ""] {
        let computer = Computer::new();
        computer.prepare(owners_files);
        let before = computer.files();
        for runs in [1, 2] {
            (0..runs).for_each(|_| succeed(&computer, &install));
            let installed = computer.files();
            for (file, content) in [
                ("root/usr/local/bin/containerd", "755 bundle"),
                ("root/usr/bin/twice", "755 bundle, second"),
                ("root/opt/kubectl/kubectl", "755 bundle"),
                ("root/etc/crictl.yaml", "644 bundle"),
            ] {
                assert_eq!(installed[file], content);
            }
            let fstab = installed.get("root/etc/fstab");
            assert!(fstab.is_none_or(|it| it.starts_with("640 #")), "{fstab:?}");
            assert!(installed["root/etc/containerd/config.toml"].contains("Cgroup = true"));
            assert!(
                installed.contains_key("state/active")
                    && installed.contains_key("state/held-kubelet")
            );

            (0..runs).for_each(|_| succeed(&computer, &uninstall));
            assert_eq!(computer.files(), before);
        }
    }
}

#[test]
fn files_are_restored_after_an_installation_that_failed_midway() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare(OWNERS_FILES);
    let before = computer.files();
    for command in [
        "imgpkg *",
        "sysctl *",
        "dpkg --install *kubelet.deb",
        "containerd *",
        "systemctl restart *",
    ] {
        for is_retried in [false, true] {
            fail_at(&computer, &install, command);
            if is_retried {
                succeed(&computer, &install);
            }
            succeed(&computer, &uninstall);
            assert_eq!(computer.files(), before, "{command}");
        }
    }
}

#[test]
fn files_are_restored_when_a_failed_uninstallation_runs_again() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare(OWNERS_FILES);
    let before = computer.files();
    for command in ["dpkg --purge kubectl", "systemctl daemon-reload"] {
        succeed(&computer, &install);
        fail_at(&computer, &uninstall, command);
        succeed(&computer, &uninstall);
        assert_eq!(computer.files(), before, "{command}");
    }
}

#[test]
fn what_a_reset_node_has_left_is_removed() {
    let [install, uninstall] = scripts();
    for owners_files in [
        "",
        "put root/etc/cni/net.d/87-podman.conflist 600 owner",
        "put root/opt/net/own.conflist 600 owner; mkdir root/etc/cni; ln -s ../../opt/net root/etc/cni/net.d",
    ] {
        let computer = Computer::new();
        computer.prepare(owners_files);
        let before = computer.files();
        succeed(&computer, &install);
        assert_eq!(computer.files()["state/net.ipv4.ip_forward"], "644 1");
        computer.prepare(NODES_LEFTOVERS);
        succeed(&computer, &uninstall);
        assert_eq!(computer.files(), before);
    }
}

#[test]
fn the_owners_images_modules_bridge_and_rules_stay() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare(NODES_LEFTOVERS);
    computer.prepare("bin/modprobe overlay; bin/modprobe br_netfilter");
    let before = computer.files();
    succeed(&computer, &install);
    succeed(&computer, &uninstall);
    assert_eq!(computer.files(), before);
}

#[test]
fn what_a_container_engine_may_have_come_to_use_stays() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    succeed(&computer, &install);
    computer.prepare(NODES_LEFTOVERS);
    computer.prepare("put bin/docker 755 :");
    let before = computer.files();
    succeed(&computer, &uninstall);
    let after = computer.files();
    for file in [
        "root/var/lib/containerd/image",
        "root/etc/cni/net.d/10-pods.conflist",
        "state/net.ipv4.ip_forward",
    ] {
        assert_eq!(after[file], before[file]);
    }
    let rules = &after["state/iptables"];
    assert!(
        rules.contains("CNI-9fc1") && !rules.contains("KUBE-FIREWALL"),
        "{rules}"
    );
    assert!(!after.contains_key("root/etc/kubernetes"));
}

#[test]
fn the_data_of_an_etcd_that_the_owner_has_added_stays() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    succeed(&computer, &install);
    computer.prepare("put root/var/lib/etcd/member 600 precious");
    succeed(&computer, &uninstall);
    assert_eq!(computer.files()["root/var/lib/etcd/member"], "600 precious");
}

#[test]
fn rules_that_cannot_be_removed_do_not_keep_files_from_being_restored() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare(OWNERS_FILES);
    let before = computer.files();
    succeed(&computer, &install);
    computer.prepare(NODES_LEFTOVERS);
    computer.prepare("put state/failure 644 'iptables-restore *'");
    succeed(&computer, &uninstall);
    assert_eq!(computer.files()["root/etc/fstab"], before["root/etc/fstab"]);
}

#[test]
fn an_fstab_without_swap_is_not_written() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare("put root/etc/fstab 644 '/dev/sda1 / ext4'; ln root/etc/fstab same");
    succeed(&computer, &install);
    succeed(&computer, &uninstall);
    computer.prepare("test root/etc/fstab -ef same");
}

#[test]
fn a_kernel_with_built_in_modules_needs_no_modprobe() {
    let [install, _] = scripts();
    let computer = Computer::new();
    computer.prepare("bin/modprobe overlay; bin/modprobe br_netfilter; rm bin/modprobe");
    succeed(&computer, &install);
}

#[test]
fn the_data_of_a_volume_that_is_still_mounted_is_not_deleted() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    succeed(&computer, &install);
    computer.prepare(
        "put root/var/lib/kubelet/pods/1/volume/data 644 precious
        echo \"nfs:/ $(realpath root/var/lib/kubelet/pods/1/volume) nfs rw 0 0\" >>root/proc/self/mounts",
    );
    succeed(&computer, &uninstall);
    assert_eq!(
        computer.files()["root/var/lib/kubelet/pods/1/volume/data"],
        "644 precious"
    );
}

#[test]
fn a_package_that_the_owner_had_installed_stays_and_so_does_its_hold() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare(
        "bin/dpkg --install bundle/kubectl.deb bundle/cri-tools.deb; bin/apt-mark hold kubectl",
    );
    let before = computer.files();
    succeed(&computer, &install);
    succeed(&computer, &uninstall);
    assert_eq!(computer.files(), before);
}

#[test]
fn a_file_where_the_bundle_has_a_directory_stops_the_installation() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    computer.prepare("put root/usr/local/sbin 644 owner");
    let before = computer.files();
    let output = computer.run(&install);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && message.contains("the file /usr/local/sbin"),
        "{message}"
    );
    succeed(&computer, &uninstall);
    assert_eq!(computer.files(), before);
}

#[test]
fn an_installation_that_saved_no_files_is_left_to_its_own_script() {
    let [install, uninstall] = scripts();
    let computer = Computer::new();
    succeed(&computer, &install);
    computer.prepare("rm -r root/var/lib/capwasm-byoh/originals");
    let before = computer.files();
    let output = computer.run(&uninstall);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && message.contains("uninstallationScript"),
        "{message}"
    );
    assert_eq!(computer.files(), before);
}
