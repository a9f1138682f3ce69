# shellcheck shell=bash
# Installs conda-forge and Debian packages into a cache directory, without root. Source this file.

if [[ -n ${PENSTOCK_CACHE:-} ]]; then
  cache=$PENSTOCK_CACHE
elif ((EUID == 0)); then
  cache=/var/cache/penstock # PostgreSQL will not run as root, and other users cannot enter root's home
else
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/penstock
fi

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

# Prints the path of a conda client, downloading micromamba if the machine has none.
conda_client() {
  local name cached_client=$cache/bin/micromamba
  for name in micromamba mamba conda; do
    type -P "$name" && return
  done
  if [[ ! -x $cached_client ]]; then
    say "Downloading micromamba"
    mkdir -p "$cache/bin"
    curl -fsSL -o "$cached_client.part" \
      https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0/micromamba-linux-64 ||
      die "cannot download micromamba; install micromamba, mamba or conda and run this again"
    chmod +x "$cached_client.part"
    mv "$cached_client.part" "$cached_client"
  fi
  echo "$cached_client"
}

# conda_run create|install PREFIX ARGUMENT...
conda_run() {
  local client
  client=$(conda_client) || exit 1
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} \
    "$client" "$1" --yes --quiet --prefix "$2" --override-channels --channel conda-forge "${@:3}" >&2
}

# prefix_once NAME INSTALLER ARGUMENT...: runs `INSTALLER PREFIX ARGUMENT...` unless it has run, and prints PREFIX.
prefix_once() {
  local prefix
  prefix=$cache/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    say "Installing $1 into $prefix"
    rm -rf "$prefix"
    "$2" "$prefix" "${@:3}" && touch "$prefix/.complete"
  ) 9>"$prefix.lock" || die "could not install $1"
  echo "$prefix"
}

from_conda() { conda_run create "$@"; }

require_apt() { command -v apt-get >/dev/null || die "cannot install Debian packages ($*): apt-get is not on PATH"; }

# from_debian PREFIX PACKAGE...: unpacks the packages, without their dependencies.
from_debian() {
  local prefix=$1 package
  require_apt "${@:2}"
  mkdir -p "$prefix/debs"
  (cd "$prefix/debs" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${@:2}" >&2) ||
    die "cannot download ${*:2}; they need Debian 12 and a package list (apt-get update)"
  for package in "$prefix"/debs/*.deb; do
    dpkg-deb --extract "$package" "$prefix" || return
  done
  rm -r "$prefix/debs"
}

# from_debian_suite PREFIX SUITE PACKAGE...: from_debian for another release of the configured Debian archive. Uses
# private package lists, so the machine's apt sources and state do not change.
from_debian_suite() {
  local prefix=$1 state=$1/apt archive_url
  require_apt "${@:3}"
  # shellcheck disable=SC2016 # apt expands the field
  archive_url=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p)
  [[ -n $archive_url ]] || die "no Debian archive is configured for apt, or it has no package list (apt-get update)"
  mkdir -p "$state"/{lists/partial,cache/archives/partial,sources.list.d}
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive_url $2 main" >"$state/sources.list"
  local options=(-o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/sources.list.d"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state/cache")
  # The machine's hooks would act on its own package lists.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$state/apt.conf"
  apt-get update -qq --error-on=any -c "$state/apt.conf" -o APT::Sandbox::User="$(id -un)" "${options[@]}" >&2 ||
    die "cannot download the package list of Debian $2"
  from_debian "$prefix" "${options[@]}" "${@:3}" && rm -r "$state"
}

# use_private_loader PREFIX PROGRAM...: replaces each program under PREFIX with a script that runs it with the dynamic
# loader and libraries of PREFIX, for programs that need a newer C library than the machine's.
use_private_loader() {
  local prefix=$1 program loaders=("$1"/usr/lib/*-linux-gnu/ld-linux*.so.*)
  mkdir -p "$prefix/elf"
  for program in "${@:2}"; do
    mv "$prefix/$program" "$prefix/elf/" || return
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' \
      "${loaders[0]}" "${loaders[0]%/*}" "$prefix/elf/${program##*/}" >"$prefix/$program"
    chmod +x "$prefix/$program"
  done
}

mariadb_from_debian_13() {
  from_debian_suite "$1" trixie "${@:2}" &&
    use_private_loader "$1" usr/sbin/mariadbd usr/bin/{mariadb,my_print_defaults,resolveip}
}

# soci-postgresql pins an old libpq, but works with the one that libpqxx needs.
toolchain_from_conda() { from_conda "$@" && conda_run install "$1" --no-deps soci-postgresql=4.0.3; }

# listed_prefix NAME INSTALLER: the prefix that holds the packages of testenv/packages/NAME.txt.
listed_prefix() {
  local specs
  mapfile -t specs <"$(dirname "${BASH_SOURCE[0]}")/packages/$1.txt"
  prefix_once "$1" "$2" "${specs[@]}"
}

toolchain_prefix() { listed_prefix toolchain toolchain_from_conda; }
