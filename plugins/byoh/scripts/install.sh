#!/bin/bash
# Installs containerd and the Kubernetes packages of one bundle on this computer.
# It may run again after a failure, and notes what the uninstall script must undo.
set -euo pipefail

# The plugin fills in the first value, and the agent the second.
bundle='@BUNDLE@'
downloads='{{.BundleDownloadPath}}'

# Tests set this to a folder, which the script then treats as the root of the file system.
root=

# The directory is named by a hash, so that no image reference can choose a path.
contents="$downloads/bundle-$(printf %s "$bundle" | sha256sum | cut -c 1-16)"
notes="$root/var/lib/capwasm-byoh"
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
  if [[ -f $root/etc/fstab ]]; then
    sed -E -i --follow-symlinks \
      's/^\s*[^#[:space:]]\S*\s+\S+\s+swap(\s|$)/#capwasm-byoh# &/' "$root/etc/fstab"
  fi
}

disable_firewall() {
  if command -v ufw >/dev/null && [[ $(LC_ALL=C ufw status) == 'Status: active'* ]]; then
    touch "$notes/ufw-was-active"
    ufw disable
  fi
}

is_noted() {
  [[ -f $notes/$1 ]] && grep --quiet --line-regexp --fixed-strings -- "$2" "$notes/$1"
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
  printf '%s\n' "$file" >>"$notes/files"
}

# Notes the files of the tar archive on standard input.
note_archive() {
  local entries entry
  entries=$(tar --list --quoting-style=literal --file -)
  while IFS= read -r entry; do
    if [[ $entry != */ ]]; then
      note_file "$entry"
    elif [[ ! -d $root/$entry && (-e $root/${entry%/} || -L $root/${entry%/}) ]]; then
      printf 'the bundle has a directory where this computer has the file /%s\n' "${entry%/}" >&2
      exit 1
    fi
  done <<<"$entries"
}

# Unpacks an archive over the root, where /bin and /lib may be links that must stay.
unpack() {
  note_archive <"$contents/$1"
  tar --extract --file "$contents/$1" --directory "$root/" --keep-directory-symlink --no-overwrite-dir
}

# A package that was already installed is not noted, so the uninstall script leaves it in place.
install_package() {
  local package=$1 file="$contents/$1.deb" state
  state=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || true
  if ! is_noted packages "$package" && [[ ${state:-not-installed} == not-installed ]]; then
    dpkg-deb --fsys-tarfile "$file" >"$contents/package.tar"
    note_archive <"$contents/package.tar"
    rm "$contents/package.tar"
    echo "$package" >>"$notes/packages"
  fi
  if ! is_noted holds "$package" && [[ -z $(apt-mark showhold "$package") ]]; then
    echo "$package" >>"$notes/holds"
  fi
  dpkg --install "$file"
  apt-mark hold "$package"
}

note_containerd() {
  if [[ -f $notes/containerd ]]; then
    return
  fi
  local state
  for state in enabled active; do
    if systemctl --quiet "is-$state" containerd 2>/dev/null; then
      echo "$state"
    fi
  done >"$notes/containerd.part"
  mv "$notes/containerd.part" "$notes/containerd"
}

# kubeadm makes the kubelet use systemd's cgroups. Under cgroup v2, containers keep
# restarting unless containerd does too. A configuration that exists is left alone.
configure_containerd() {
  local file=etc/containerd/config.toml
  if [[ -f $root/$file || ! -f $root/sys/fs/cgroup/cgroup.controllers ]]; then
    return
  fi
  mkdir -p "$root/etc/containerd"
  note_file "$file"
  note_file "$file.part"
  containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >"$root/$file.part"
  mv "$root/$file.part" "$root/$file"
}

mkdir -p "$downloads" "$notes/originals"
fetch_bundle

disable_swap
disable_firewall
modprobe --all overlay br_netfilter
unpack conf.tar
sysctl --system

for package in "${packages[@]}"; do
  install_package "$package"
done

note_containerd
unpack containerd.tar
configure_containerd
systemctl daemon-reload
systemctl enable containerd
systemctl restart containerd
