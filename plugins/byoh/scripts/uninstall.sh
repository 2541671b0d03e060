#!/bin/bash
# Undoes the install script, however far that got. It may run again after a failure.
set -euo pipefail

# The plugin fills in the first value, and the agent the second.
bundle='@BUNDLE@'
downloads='{{.BundleDownloadPath}}'

# Tests set this to a folder, which the script then treats as the root of the file system.
root=

contents="$downloads/bundle-$(printf %s "$bundle" | sha256sum | cut -c 1-16)"
notes="$root/var/lib/capwasm-byoh"

# Prints the lines of one of the install script's notes, in reverse order.
read_note() {
  if [[ -f $notes/$1 ]]; then
    tac "$notes/$1"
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

# Restores or deletes each noted file. Directories, such as /etc, belong to the system and stay.
# Through links, two names can mean one file. Only its first note has the original, so the notes
# are undone in reverse order.
restore_files() {
  local file original
  read_note files | while IFS= read -r file; do
    original="$notes/originals/$file"
    if [[ -e $original || -L $original ]]; then
      # dpkg removes the directories that a purge leaves empty.
      copy_directory "$notes/originals" "$root" "$(dirname "$file")"
      cp --archive --no-target-directory --remove-destination "$original" "$root/$file"
    elif [[ -L $root/$file || ! -d $root/$file ]]; then
      rm -f "$root/$file"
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
  if [[ -f $root/etc/fstab ]]; then
    sed -i --follow-symlinks 's/^#capwasm-byoh# //' "$root/etc/fstab"
    swapon --all || echo 'swap stays off until the next boot' >&2
  fi
}

if [[ -f $notes/files && ! -d $notes/originals ]]; then
  echo "an earlier release has installed this host, and saved no files; run the script in its ByoHost's spec.uninstallationScript" >&2
  exit 1
fi
stop_containerd
remove_packages
restore_files
systemctl daemon-reload
unload_modules
restore_containerd
restore_firewall
restore_swap
# The lists are deleted first. Another run would delete a listed file that has no saved copy.
rm -f "$notes/packages" "$notes/files"
rm -rf "$contents" "$contents.part" "$notes"
