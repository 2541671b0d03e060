//! A folder that stands in for a computer, so that tests can run the real scripts.
//!
//! Their `PATH` has the real file tools, the real dpkg confined to the folder, and stand-ins for
//! the commands that would reach the kernel, systemd or the network. They never run as root.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// Shell code that gives tests the command `put FILE MODE TEXT`.
const PRELUDE: &str = r#"
set -euo pipefail
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$3" >"$1"; chmod "$2" "$1"; }
"#;

const SETUP: &str = r##"
mkdir -p bin bundle state root/{etc,opt,run,usr/bin,var/lib/dpkg}
ln -s usr/bin root/bin
mkdir -p root/sys/class/net
put root/sys/fs/cgroup/cgroup.controllers 444 cpu
put root/proc/filesystems 644 ext4
put root/proc/self/mounts 644 '/dev/sda1 / ext4 rw 0 0'
put state/net.ipv4.ip_forward 644 0
put state/net.ipv4.conf.all.route_localnet 644 0
put state/iptables 644 '*filter
:INPUT ACCEPT [0:0]
[0:0] -A INPUT -m comment --comment "not KUBE-" -j DROP
COMMIT'
for tool in bash cat chmod chown cp cut dirname dpkg-deb dpkg-split find grep gzip mkdir mv realpath rm rmdir sed sha256sum tac tar touch; do
  ln -s "$(command -v $tool)" bin/
done
tool() {
  put "bin/$1" 755 "#!$BASH
if [[ -f $PWD/state/failure && \"$1 \$*\" == \$(<$PWD/state/failure) ]]; then exit 1; fi
$2"
}
for name in swapoff swapon; do tool $name :; done
tool modprobe "cd $PWD/root/proc"'
case $* in
  overlay) echo overlay >>filesystems ;;
  br_netfilter) mkdir -p sys/net/bridge ;;
  "--remove overlay") sed -i /overlay/d filesystems ;;
  "--remove br_netfilter") rmdir -p --ignore-fail-on-non-empty sys/net/bridge ;;
esac'
tool sysctl "cd $PWD/state"'
case $* in
  "--ignore --load="*) while read -r key _ value; do echo "$value" >"$key"; done <"${2#--load=}" ;;
  "--ignore --values "*) cat "$3" ;;
  "--ignore "*) for key in "${@:2}"; do if [[ -f $key ]]; then echo "$key = $(<"$key")"; fi; done ;;
  "--write "*) echo "${2#*=}" >"${2%=*}" ;;
  *) exit 1 ;;
esac'
tool ip '[[ $* == "link delete cni0" ]] &&'" rm $PWD/root/sys/class/net/cni0"
tool iptables-save "cat $PWD/state/iptables"
tool iptables-restore 'rules=$(cat); echo "$rules"'" >$PWD/state/iptables"
tool dpkg "exec $(command -v dpkg) --root=$PWD/root --log=/dev/null --force-not-root --force-bad-path \"\$@\""
tool dpkg-query "exec $(command -v dpkg-query) --admindir=$PWD/root/var/lib/dpkg \"\$@\""
tool imgpkg "cp -r $PWD/bundle \"\${3#--output=}\""
# Like the defaults of containerd 1, and of 2.2 and later, these have the line for systemd's cgroups.
put defaults.toml 644 '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  ShimCgroup = ""
  SystemdCgroup = false
[plugins."io.containerd.grpc.v1.cri".registry]'
tool containerd "cd $PWD"'
case $* in
  "config default") cat defaults.toml ;;
  "--config "*" config dump") echo "imports = [\"$2\"]"; cat "$2" defaults.toml ;;
  *) exit 1 ;;
esac'
tool apt-mark "cd $PWD/state"'
case $1 in
  hold) touch "held-$2" ;;
  unhold) rm -f "held-$2" ;;
  showhold) if [[ -f held-$2 ]]; then echo "$2"; fi ;;
esac'
tool systemctl "cd $PWD/state"'
case $* in
  daemon-reload) ;;
  "cat containerd") [[ -f ../root/etc/systemd/system/containerd.service ||
    -f ../root/usr/local/lib/systemd/system/containerd.service ]] ;;
  "--quiet is-enabled containerd") [[ -f enabled ]] ;;
  "--quiet is-active containerd") [[ -f active ]] ;;
  "--quiet is-active kubepods.slice") [[ -f kubepods.slice ]] ;;
  "stop kubepods.slice") rm kubepods.slice ;;
  "enable containerd") touch enabled ;;
  "start containerd" | "restart containerd") touch active ;;
  "disable --now containerd") rm -f enabled active ;;
  *) exit 1 ;;
esac'

put conf/etc/sysctl.d/99-kubernetes.conf 644 'net.ipv4.ip_forward   = 1'
put conf/etc/modules-load.d/kubernetes.conf 644 bundle
put 'conf/etc/with space é' 644 bundle
put conf/bin/twice 755 'bundle, first'
tar --create --file bundle/conf.tar --directory conf .
put runtime/usr/bin/twice 755 'bundle, second'
put runtime/usr/local/bin/containerd 755 bundle
put runtime/usr/local/sbin/runc 755 bundle
put runtime/etc/crictl.yaml 644 bundle
put runtime/etc/systemd/system/containerd.service 644 bundle
put runtime/opt/kubectl/kubectl 755 bundle
tar --create --gzip --file bundle/containerd.tar --directory runtime usr etc opt
for package in cri-tools kubernetes-cni kubectl kubelet kubeadm; do
  put $package/DEBIAN/control 644 "Package: $package
Version: 1
Architecture: all
Maintainer: nobody
Description: a test"
  chmod 755 $package/DEBIAN
  put $package/opt/$package/$package 755 bundle
  dpkg-deb -Znone --root-owner-group --build $package bundle/$package.deb
done
"##;

pub struct Computer {
    folder: TempDir,
    /// The user that the scripts run as, if the test runs as root.
    user: Option<u32>,
}

impl Computer {
    /// Starts with a bundle to pull, and nothing installed.
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(folder.path(), user, user).unwrap();
        let computer = Self { folder, user };
        computer.prepare(SETUP);
        computer
    }

    /// Runs a test's own commands in the folder, with the usual `PATH`.
    pub fn prepare(&self, commands: &str) {
        let output = self.bash(&format!("{PRELUDE}{commands}")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Expands a script as the agent does, confines it to the folder, and runs it.
    pub fn run(&self, script: &str) -> Output {
        assert_eq!(script.matches("\nroot=\n").count(), 1);
        let script = script
            .replace(
                "\nroot=\n",
                &format!("\nroot='{}'\n", self.path("root").display()),
            )
            .replace(
                "{{.BundleDownloadPath}}",
                self.path("root/var/lib/byoh/bundles").to_str().unwrap(),
            );
        let mut bash = self.bash(&script);
        bash.env_clear().env("PATH", self.path("bin"));
        bash.output().unwrap()
    }

    /// Returns the mode and content of each file, link and directory, and the state of the kernel,
    /// services and holds.
    pub fn files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        let mut folders = vec![self.path("root"), self.path("state")];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                let name = path.strip_prefix(self.folder.path()).unwrap();
                let content = if path.is_symlink() {
                    format!("a link to {}", path.read_link().unwrap().display())
                } else if !path.is_dir() {
                    let bytes = fs::read(&path).unwrap();
                    let text = String::from_utf8_lossy(&bytes);
                    format!("{:o} {}", mode(&path), text.trim_end())
                } else {
                    if !name.ends_with("var/lib/dpkg") {
                        folders.push(path.clone());
                    }
                    format!("{:o} a directory", mode(&path))
                };
                files.insert(name.display().to_string(), content);
            }
        }
        files
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn bash(&self, script: &str) -> Command {
        let mut bash = Command::new("/bin/bash");
        bash.args(["-c", script]).current_dir(self.folder.path());
        if let Some(user) = self.user {
            bash.uid(user).gid(user);
        }
        bash
    }
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}
