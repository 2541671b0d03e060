#!/bin/bash
# Installs containerd and the Kubernetes packages of one bundle on this computer.
# It may run again after a failure, and notes what the uninstall script must undo.
set -euo pipefail

# The plugin fills in the first value, and the agent the second.
bundle='@BUNDLE@'
downloads='{{.BundleDownloadPath}}'

# Tests set this to a folder, which the script then treats as the root of the file system.
root=

downloads=$(realpath --canonicalize-missing -- "$downloads")
# The directory is named by a hash, so that no image reference can choose a path.
contents="$downloads/bundle-$(printf %s "$bundle" | sha256sum | cut -c 1-16)"
notes="$root/var/lib/capwasm-byoh"
packages=(cri-tools kubernetes-cni kubectl kubelet kubeadm)
imgpkg_release=https://github.com/carvel-dev/imgpkg/releases/download/v0.36.2

# A Node fills these directories, and `kubeadm reset` leaves images, logs and credentials in them.
node_directories=(
  etc/{cni,kubernetes} opt/{cni,containerd} run/{cluster-api,containerd,kubeadm} usr/libexec/kubernetes
  var/lib/{cni,containerd,kubelet} var/log/{containers,pods}
)
# The kubelet and kube-proxy change these settings of the kernel.
node_settings=(kernel.panic kernel.panic_on_oops net.ipv4.conf.all.route_localnet vm.overcommit_memory vm.panic_on_oom)

is_noted() {
  [[ -f $notes/$1 ]] && grep --quiet --line-regexp --fixed-strings -- "$2" "$notes/$1"
}

note() {
  is_noted "$1" "$2" || printf '%s\n' "$2" >>"$notes/$1"
}

# Writes what a command prints to the note $1. Only the first call does, since a later one would
# find what this script has changed.
note_once() {
  if [[ ! -f $notes/$1 ]]; then
    "${@:2}" >"$notes/$1.part"
    mv "$notes/$1.part" "$notes/$1"
  fi
}

# Notes a directory that does not exist yet, and such parents, to be removed if they are empty.
note_directory() {
  if [[ ! -d $1 ]]; then
    note_directory "$(dirname "$1")"
    note directories "$1"
  fi
}

# Notes a path that does not exist yet, to be removed with all that it holds by then.
note_tree() {
  if [[ ! -e $1 && ! -L $1 ]]; then
    note_directory "$(dirname "$1")"
    note trees "$1"
  fi
}

provide_imgpkg() {
  PATH="$PATH:$downloads/bin"
  if command -v imgpkg >/dev/null; then
    return
  fi
  local architecture checksum url file="$downloads/bin/imgpkg"
  architecture=$(dpkg --print-architecture)
  case $architecture in
    amd64) checksum=56969766bfb23797ac9825e1b5782215fee0b4c6f28a7b8196babe4d3ec5c365 ;;
    arm64) checksum=c5546f339835a57cf5505b85e7f817610a37a291c453bff52212b736d83836e6 ;;
    *)
      printf 'install imgpkg on this %s computer first\n' "$architecture" >&2
      exit 1
      ;;
  esac
  url="$imgpkg_release/imgpkg-linux-$architecture"
  note_directory "$downloads/bin"
  note_tree "$file"
  note_tree "$file.part"
  note_tree "$file.sha256"
  mkdir -p "$downloads/bin"
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$file.part" "$url"
  else
    wget --no-verbose --output-document "$file.part" "$url"
  fi
  printf '%s  -\n' "$checksum" >"$file.sha256"
  sha256sum --check "$file.sha256" <"$file.part"
  chmod +x "$file.part"
  mv "$file.part" "$file"
}

# Nothing on the computer is changed until the whole bundle is here.
fetch_bundle() {
  note_directory "$downloads"
  note trees "$contents"
  note trees "$contents.part"
  mkdir -p "$downloads"
  if [[ -d $contents ]]; then
    return
  fi
  provide_imgpkg
  rm -rf "$contents.part"
  imgpkg pull --image="$bundle" --output="$contents.part"
  local file
  for file in conf.tar containerd.tar "${packages[@]/%/.deb}"; do
    if [[ ! -f $contents.part/$file ]]; then
      printf 'the bundle %s lacks %s\n' "$bundle" "$file" >&2
      exit 1
    fi
  done
  mv "$contents.part" "$contents"
}

disable_swap() {
  local entry='^\s*[^#[:space:]]\S*\s+\S+\s+swap(\s|$)'
  swapoff --all
  if grep --quiet --no-messages -E "$entry" "$root/etc/fstab"; then
    sed -E -i --follow-symlinks "s/$entry/#capwasm-byoh# &/" "$root/etc/fstab"
  fi
}

disable_firewall() {
  if command -v ufw >/dev/null && [[ $(LC_ALL=C ufw status) == 'Status: active'* ]]; then
    touch "$notes/ufw-was-active"
    ufw disable
  fi
}

load_module() {
  note modules "$1"
  modprobe "$1"
}

# On a computer without /lib/modules, modprobe fails even for a module that is built in.
load_missing_modules() {
  grep --quiet --word-regexp overlay "$root/proc/filesystems" || load_module overlay
  [[ -d $root/proc/sys/net/bridge ]] || load_module br_netfilter
}

# Creates the directory $3 and its parents under $2, with their owners and modes under $1.
copy_directory() {
  if [[ ! -d $2/$3 ]]; then
    copy_directory "$1" "$2" "$(dirname "$3")"
    mkdir "$2/$3"
    chown --reference="$1/$3" "$2/$3"
    chmod --reference="$1/$3" "$2/$3"
  fi
}

# Notes a file that is about to be written, after saving what is there. Only the first
# call for a file saves it, since a later one would find what this script wrote.
note_file() {
  local file=$1 original="$notes/originals/$1"
  if is_noted files "$file"; then
    return
  fi
  if [[ -L $root/$file || (-e $root/$file && ! -d $root/$file) ]]; then
    copy_directory "$root" "$notes/originals" "$(dirname "$file")"
    cp --archive --no-target-directory --remove-destination "$root/$file" "$original"
  fi
  note_directory "$(dirname "$root/$file")"
  note files "$file"
}

# Prints the entries of a tar archive. tar recognises compression in a file, but not in its input.
list_archive() {
  tar --list --quoting-style=literal --file "$contents/$1"
}

# Notes the files of the archive $1, with the prefix $2 before their names.
note_archive() {
  local entries entry prefix=${2:-}
  entries=$(list_archive "$1")
  while IFS= read -r entry; do
    # Packages write ./ before each name and other archives do not, but a file has only one original.
    entry=$prefix${entry#./}
    if [[ -z $entry ]]; then
      continue
    elif [[ $entry != */ ]]; then
      note_file "$entry"
    elif [[ -d $root/$entry ]]; then
      # Purging a package removes each of its directories that is empty, even /opt.
      copy_directory "$root" "$notes/originals" "${entry%/}"
    elif [[ -e $root/${entry%/} || -L $root/${entry%/} ]]; then
      printf 'the bundle has a directory where this computer has the file /%s\n' "${entry%/}" >&2
      exit 1
    else
      note_directory "$root/${entry%/}"
    fi
  done <<<"$entries"
}

# Unpacks the archive $1 over the root, or over its directory $2, which ends in a slash. /bin and /lib
# may be links that must stay.
unpack() {
  note_archive "$@"
  mkdir -p "$root/${2:-}"
  tar --extract --file "$contents/$1" --directory "$root/${2:-}" --keep-directory-symlink --no-overwrite-dir
}

# Applies only the bundle's settings. `sysctl --system` would apply the owner's too, and fail if one
# of those cannot be set.
configure_kernel() {
  local files file keys=("${node_settings[@]}")
  mapfile -t files < <(list_archive conf.tar | grep -E '(^|/)sysctl(\.d/.+)?\.conf$')
  for file in "${files[@]}"; do
    mapfile -t -O "${#keys[@]}" keys < <(sed -En 's/^\s*-?(\w[^=[:space:]]*)\s*=.*/\1/p' "$root/$file")
  done
  note_once settings sysctl --ignore "${keys[@]}"
  for file in "${files[@]}"; do
    sysctl --ignore --load="$root/$file"
  done
}

# A package that was already installed is not noted, so the uninstall script leaves it in place.
install_package() {
  local package=$1 file="$contents/$1.deb" state
  state=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || true
  if ! is_noted packages "$package" && [[ ${state:-not-installed} == not-installed ]]; then
    dpkg-deb --fsys-tarfile "$file" >"$contents/package.tar"
    note_archive package.tar
    rm "$contents/package.tar"
    note packages "$package"
  fi
  if [[ -z $(apt-mark showhold "$package") ]]; then
    note holds "$package"
  fi
  dpkg --install "$file"
  apt-mark hold "$package"
}

print_containerd_state() {
  local state
  for state in enabled active; do
    if systemctl --quiet "is-$state" containerd 2>/dev/null; then
      echo "$state"
    fi
  done
}

# Prints which of the things that `kubeadm reset` leaves in the kernel are not there yet.
print_absent_node_state() {
  local tables prefix
  systemctl --quiet is-active kubepods.slice || echo kubepods.slice
  [[ -e $root/sys/class/net/cni0 ]] || echo cni0
  for tables in iptables ip6tables; do
    # On a busy computer, the reset cuts the CNI plugins off before they have removed their chains.
    for prefix in KUBE- CNI-; do
      [[ $("$tables-save" 2>/dev/null) == *:$prefix* ]] || echo "$tables:$prefix"
    done
  done
}

# Notes what the computer will gain or lose as a Node, after this script has ended.
note_node() {
  local directory file
  for directory in "${node_directories[@]}"; do
    note_tree "$root/$directory"
  done
  # `kubeadm reset` empties this one, so any data in it would be that of another etcd.
  note_directory "$root/var/lib/etcd"
  # The agent empties this directory before it runs the bootstrap data.
  if [[ -d $root/etc/cni/net.d && ! -f $notes/node ]]; then
    find "$root/etc/cni/net.d/" ! -type d -printf 'etc/cni/net.d/%P\n' | while IFS= read -r file; do
      note_file "$file"
    done
  fi
  note_once node print_absent_node_state
}

# containerd 1 has an archive to unpack over the root, with runc and a unit. containerd 2 has only one
# with its own programs, in bin/.
has_only_programs() {
  ! list_archive containerd.tar | grep -Ev '^(\./)?(bin/.*)?$' >/dev/null
}

require_runc() {
  if has_only_programs && ! command -v runc >/dev/null && ! list_archive conf.tar | grep 'bin/runc$' >/dev/null; then
    printf 'the bundle %s has no runc; install it on this computer, or add it to conf.tar\n' "$bundle" >&2
    exit 1
  fi
}

install_containerd() {
  if ! has_only_programs; then
    unpack containerd.tar
    return
  fi
  unpack containerd.tar usr/local/
  # A unit in this directory overrides that of a package, and yields to one in /etc.
  local unit=usr/local/lib/systemd/system/containerd.service
  note_file "$unit"
  mkdir -p "$(dirname "$root/$unit")"
  rm -f "$root/$unit"
  cat >"$root/$unit" <<'UNIT'
[Unit]
Description=containerd for Kubernetes
After=network.target

[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Restart=always
RestartSec=5
# Containers have cgroups of their own, and keep running while containerd restarts.
Delegate=yes
KillMode=process
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
UNIT
}

# Prints a configuration of containerd without the entry that turns CRI off.
print_with_cri() {
  local list='(^|\n)[[:blank:]]*disabled_plugins\s*=\s*\[[^]]*' name='(io\.containerd\.grpc\.v1\.)?cri'
  sed -Ez "s/($list)[\"']${name}[\"']\s*,?/\1/" "$1"
}

# kubeadm makes the kubelet use systemd's cgroups. Under cgroup v2, containers keep restarting unless
# containerd does too. The defaults of containerd 2.0 and 2.1 have no such line to change.
use_systemd_cgroups() {
  local table='\.runtimes\.runc\.options]$'
  sed -e "/$table/,/^\s*\[/{/^\s*SystemdCgroup =/d}" -e "/$table/a SystemdCgroup = true"
}

# A configuration that exists is left alone, unless it turns CRI off, as that of Docker's package
# does. It then keeps its other settings.
configure_containerd() {
  local file=etc/containerd/config.toml settings
  local path=$root/$file cgroup_v2=$root/sys/fs/cgroup/cgroup.controllers
  if [[ -f $path ]]; then
    settings=$(print_with_cri "$path")
    [[ $settings != "$(<"$path")" ]] || return 0
  else
    [[ -f $cgroup_v2 ]] || return 0
    settings=$(containerd config default)
  fi
  note_file "$file"
  note_file "$file.part"
  mkdir -p "$root/etc/containerd"
  if [[ -f $path ]]; then
    # The copy has the file's mode, which may protect the passwords of registries.
    cp "$path" "$path.part"
    printf '%s\n' "$settings" >"$path.part"
    # This adds the defaults, and may list the file that it has read among the imports. It also
    # states a version in which a plugin's short name would keep containerd from starting.
    settings=$(containerd --config "$path.part" config dump | sed -E \
      -e 's/config\.toml\.part/config.toml/' \
      -e '/^(disabled|required)_plugins/s/"(aufs|btrfs|devmapper|zfs)"/"io.containerd.snapshotter.v1.\1"/g' \
      -e '/^(disabled|required)_plugins/s/"[a-z_-]+"(, )?//g')
  fi
  if [[ -f $cgroup_v2 ]]; then
    settings=$(use_systemd_cgroups <<<"$settings")
  fi
  printf '%s\n' "$settings" >"$path.part"
  mv "$path.part" "$path"
}

mkdir -p "$notes/originals"
fetch_bundle
require_runc

note_node
disable_swap
disable_firewall
load_missing_modules
unpack conf.tar
configure_kernel

for package in "${packages[@]}"; do
  install_package "$package"
done

note_once containerd print_containerd_state
install_containerd
configure_containerd
systemctl daemon-reload
systemctl enable containerd
systemctl restart containerd
