#!/bin/bash
# Undoes the install script, however far that got. It may run again after a failure.
set -euo pipefail

# The plugin fills in the first value, and the agent the second.
bundle='@BUNDLE@'
downloads='{{.BundleDownloadPath}}'

contents="$downloads/bundle-$(printf %s "$bundle" | sha256sum | cut -c 1-16)"
notes=/var/lib/capwasm-byoh

stop_containerd() {
  if systemctl cat containerd >/dev/null 2>&1; then
    systemctl disable --now containerd
  fi
}

remove_packages() {
  local package
  for package in kubeadm kubelet kubectl kubernetes-cni cri-tools; do
    if dpkg --status "$package" >/dev/null 2>&1; then
      apt-mark unhold "$package"
      dpkg --purge "$package"
    fi
  done
}

# Only files go: the archives' directories, such as /etc, belong to the system.
remove_unpacked_files() {
  if [[ ! -f $notes/files ]]; then
    return
  fi
  local file
  while IFS= read -r file; do
    if [[ ! -d /$file ]]; then
      rm -f "/$file"
    fi
  done <"$notes/files"
}

unload_modules() {
  local module
  for module in br_netfilter overlay; do
    modprobe --remove "$module" || echo "the module $module stays loaded" >&2
  done
}

restore_firewall() {
  if [[ -f $notes/ufw-was-active ]]; then
    ufw --force enable
  fi
}

restore_swap() {
  if [[ -f /etc/fstab ]]; then
    sed -i 's/^#capwasm-byoh# //' /etc/fstab
    swapon --all || echo 'swap stays off until the next boot' >&2
  fi
}

stop_containerd
remove_packages
remove_unpacked_files
systemctl daemon-reload
unload_modules
restore_firewall
restore_swap
rm -rf "$contents" "$contents.part" "$notes"
