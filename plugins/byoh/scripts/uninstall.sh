#!/bin/bash
# Undoes the install script, however far that got, and removes what `kubeadm reset` has left.
# It may run again after a failure.
set -euo pipefail

# Tests set this to a folder, which the script then treats as the root of the file system.
root=

notes="$root/var/lib/capwasm-byoh"

# Prints the lines of one of the install script's notes, in reverse order.
read_note() {
  if [[ -f $notes/$1 ]]; then
    tac "$notes/$1"
  fi
}

# Whether the owner has a program that may use containerd's and CNI's files, rules and forwarding
# too. It can have come at any time since the installation.
is_shared() {
  local program
  for program in docker podman nerdctl lxc incus virsh; do
    if command -v "$program" >/dev/null; then
      return
    fi
  done
  return 1
}

# Removes the chains of the command $1 whose names begin with $2, and the rules that jump to them.
remove_chains() {
  if [[ $("$1-save" 2>/dev/null) == *:$2* ]]; then
    "$1-save" --counters | grep -Ev "(^:| -[Agj] )$2" | "$1-restore" --counters ||
      echo "the $2 chains of $1 stay until the next boot" >&2
  fi
}

# The next cluster may give the Node another range of addresses, which the old bridge would refuse.
remove_node_state() {
  local item
  for item in $(read_note node); do
    case $item in
      kubepods.slice)
        if systemctl --quiet is-active "$item"; then
          systemctl stop "$item"
        fi
        ;;
      cni0)
        if [[ -e $root/sys/class/net/$item ]]; then
          ip link delete "$item"
        fi
        ;;
      ip*tables:CNI-) is_shared || remove_chains "${item%:*}" CNI- ;;
      ip*tables:*) remove_chains "${item%:*}" "${item#*:}" ;;
    esac
  done
  if [[ -f $notes/node && -d $root/etc/cni/net.d ]] && ! is_shared; then
    find "$root/etc/cni/net.d/" ! -type d -delete
  fi
}

stop_containerd() {
  if [[ -f $notes/containerd ]] && systemctl cat containerd >/dev/null 2>&1; then
    systemctl disable --now containerd
  fi
}

is_known_to_dpkg() {
  dpkg --status "$1" >/dev/null 2>&1
}

remove_packages() {
  local package
  for package in $(read_note holds); do
    if is_known_to_dpkg "$package"; then
      apt-mark unhold "$package"
    fi
  done
  for package in $(read_note packages); do
    if is_known_to_dpkg "$package"; then
      dpkg --purge "$package"
    fi
  done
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

# dpkg removes the directories that a purge leaves empty.
restore_directories() {
  local directory
  if [[ -d $notes/originals ]]; then
    find "$notes/originals" -mindepth 1 -type d -printf '%P\n' | while IFS= read -r directory; do
      copy_directory "$notes/originals" "$root" "$directory"
    done
  fi
}

# Restores or deletes each noted file. Through links, two names can mean one file. Only its first
# note has the original, so the notes are undone in reverse order.
restore_files() {
  local file original
  read_note files | while IFS= read -r file; do
    original="$notes/originals/$file"
    if [[ -e $original || -L $original ]]; then
      cp --archive --no-target-directory --remove-destination "$original" "$root/$file"
    elif [[ -L $root/$file || ! -d $root/$file ]]; then
      rm -f "$root/$file"
    fi
  done
}

# A volume that is still mounted holds data that is not this computer's, so its tree stays.
remove_directories() {
  local directory
  read_note trees | while IFS= read -r directory; do
    if grep --quiet --fixed-strings " $(realpath --canonicalize-missing "$directory")" "$root/proc/self/mounts"; then
      echo "$directory stays, because something is mounted in it" >&2
    elif [[ $directory == */cni || $directory == */containerd ]] && is_shared; then
      echo "$directory stays, because another program may use it" >&2
    else
      rm -rf "$directory"
    fi
  done
  read_note directories | while IFS= read -r directory; do
    if [[ -d $directory && ! -L $directory ]]; then
      rmdir --ignore-fail-on-non-empty "$directory" || echo "$directory stays" >&2
    fi
  done
}

restore_kernel_settings() {
  local key value
  read_note settings | while read -r key _ value; do
    if [[ $key == *forward* || $key == net.bridge.* ]] && is_shared; then
      echo "$key keeps its value, because another program may need it" >&2
    elif [[ $(sysctl --ignore --values "$key") != "$value" ]]; then
      sysctl --write "$key=$value" || echo "$key keeps its value until the next boot" >&2
    fi
  done
}

restore_containerd() {
  local state
  for state in $(read_note containerd); do
    case $state in
      enabled) systemctl enable containerd ;;
      active) systemctl start containerd || echo 'containerd does not start again' >&2 ;;
    esac
  done
}

unload_modules() {
  local module
  for module in $(read_note modules); do
    modprobe --remove "$module" || echo "the module $module stays loaded" >&2
  done
}

restore_firewall() {
  if [[ -f $notes/ufw-was-active ]]; then
    ufw --force enable
  fi
}

restore_swap() {
  if grep --quiet --no-messages '^#capwasm-byoh# ' "$root/etc/fstab"; then
    sed -i --follow-symlinks 's/^#capwasm-byoh# //' "$root/etc/fstab"
    swapon --all || echo 'swap stays off until the next boot' >&2
  fi
}

if [[ -f $notes/files && ! -d $notes/originals ]]; then
  echo "an earlier release has installed this host, and saved no files; run the script in its ByoHost's spec.uninstallationScript" >&2
  exit 1
fi
remove_packages
remove_node_state
stop_containerd
restore_directories
restore_files
remove_directories
systemctl daemon-reload
restore_kernel_settings
unload_modules
restore_containerd
restore_firewall
restore_swap
# The lists are deleted first. Another run would delete a listed file that has no saved copy.
rm -f "$notes/node" "$notes/packages" "$notes/files"
rm -rf "$notes"
