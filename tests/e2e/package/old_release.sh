# shellcheck shell=bash disable=SC2154 # scripts/setup.sh sets $project.
# Sourced: builds the package of release 1.0.0 from the repository's history, to upgrade from.

old_commit=0f2ef1a7c8a5ceb7d9465a15ed1d65a702be04c3
old_package=$project/build/old-release/unwindfs-1.0.0.deb

has_old_release() {
  [[ -f $old_package ]] || git -C "$project" cat-file -e "$old_commit^{commit}" 2>/dev/null
}

# build_old_package SCRATCH: does nothing once $old_package is there.
build_old_package() {
  [[ -f $old_package ]] && return
  say "building the package of release 1.0.0"
  mkdir -p "$1" "$(dirname "$old_package")"
  git -C "$project" archive "$old_commit" | tar -x -C "$1"
  # By its own list, which has libraries that later releases do without.
  project=$1 install_packages build deb
  # Without optimization, which would double the time.
  cmake -S "$1" --preset release -DCMAKE_BUILD_TYPE=None -DUNWINDFS_TESTS=OFF >/dev/null
  "$1/run" deb >/dev/null 2>"$1/log" || die "could not build it: $(<"$1/log")"
  cp "$1"/build/unwindfs_1.0.0_*.deb "$old_package.partial"
  mv "$old_package.partial" "$old_package"
}
