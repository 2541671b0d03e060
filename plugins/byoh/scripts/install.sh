#!/bin/bash
# Puts containerd and the Kubernetes packages of one bundle on this computer.
# It may run again after a failure, and notes what the uninstall script must undo.
set -euo pipefail

# The plugin fills in the first value, and the agent the second.
bundle='@BUNDLE@'
downloads='{{.BundleDownloadPath}}'

# The directory is named by a hash, so that no image reference can choose a path.
contents="$downloads/bundle-$(printf %s "$bundle" | sha256sum | cut -c 1-16)"
notes=/var/lib/capwasm-byoh
packages=(cri-tools kubernetes-cni kubectl kubelet kubeadm)
imgpkg_release=https://github.com/carvel-dev/imgpkg/releases/download/v0.36.2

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
  swapoff --all
  if [[ -f /etc/fstab ]]; then
    sed -E -i 's/^\s*[^#[:space:]]\S*\s+\S+\s+swap(\s|$)/#capwasm-byoh# &/' /etc/fstab
  fi
}

disable_firewall() {
  if command -v ufw >/dev/null && [[ $(LC_ALL=C ufw status) == 'Status: active'* ]]; then
    touch "$notes/ufw-was-active"
    ufw disable
  fi
}

# Unpacks an archive over the root, where /bin and /lib may be links that must stay.
unpack() {
  tar --list --file "$contents/$1" | sed '\|/$|d' >>"$notes/files"
  tar --extract --file "$contents/$1" --directory / --keep-directory-symlink --no-overwrite-dir
}

# kubeadm has the kubelet use systemd's cgroups. Under cgroup v2, containers keep
# restarting unless containerd does too. A configuration that exists is left alone.
configure_containerd() {
  local file=/etc/containerd/config.toml
  if [[ -f $file || ! -f /sys/fs/cgroup/cgroup.controllers ]]; then
    return
  fi
  mkdir -p /etc/containerd
  echo "${file#/}" >>"$notes/files"
  containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >"$file.part"
  mv "$file.part" "$file"
}

mkdir -p "$downloads" "$notes"
fetch_bundle

disable_swap
disable_firewall
modprobe --all overlay br_netfilter
unpack conf.tar
sysctl --system

for package in "${packages[@]}"; do
  dpkg --install "$contents/$package.deb"
  apt-mark hold "$package"
done

unpack containerd.tar
configure_containerd
systemctl daemon-reload
systemctl enable containerd
systemctl restart containerd
