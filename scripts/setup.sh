# shellcheck shell=bash
# Sourced by the project's scripts: installs packages and builds. All that it prints goes to stderr,
# and it leaves stdin and the working directory alone, so that `./run convert - -o -` is a filter.

project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck disable=SC2034 # Where scripts/install-tools puts what Debian 12 lacks.
tools=$(realpath -m "${UNWINDFS_TOOLS:-/opt/unwindfs-tools}")

say() { echo "unwindfs: $*" >&2; }

die() {
  say "$@"
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "sudo is missing, so run this as root: $*"
  fi
}

# Debian lets only root record, unless kernel.perf_event_paranoid was lowered.
may_record() { ((EUID == 0 || $(</proc/sys/kernel/perf_event_paranoid) <= 1)); }

# missing_packages GROUP...
missing_packages() {
  local installed release group package command
  release=$(sed -n 's/^VERSION_ID="\(.*\)"$/\1/p' /etc/os-release)
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  while read -r group package command; do
    group=${group%/"$release"}
    [[ -n $group && " $* " == *" $group "* ]] || continue
    [[ $'\n'$installed$'\n' == *$'\n'$package$'\n'* ]] && continue
    [[ -n $command ]] && command -v "$command" >/dev/null && continue
    echo "$package"
  done <"$project/scripts/packages.txt" | sort -u
}

# install_packages GROUP...
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian: install the equivalents of scripts/packages.txt if the build fails"
    return
  fi
  local missing options=(-y -qq --no-install-recommends -o Dpkg::Use-Pty=0 -o Acquire::Retries=3
    -o DPkg::Lock::Timeout=120)
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  say "installing Debian packages: ${missing[*]}"
  # A CI machine is thrown away, so dpkg need not wait for its disk.
  [[ ${CI:-} == true ]] && options+=(-o Dpkg::Options::=--force-unsafe-io)
  # An unrelated source that is down fails the update, and need not fail the install.
  as_root apt-get update -qq </dev/null >&2 || say "some package lists could not be updated"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install "${options[@]}" "${missing[@]}" \
    </dev/null >/dev/null || die "could not install: ${missing[*]}"
}

build_directory() {
  if [[ $1 == release ]]; then echo "$project/build"; else echo "$project/build-$1"; fi
}

# configure PRESET [NAME=VALUE...]: does nothing when the build already has those values.
configure() {
  local preset=$1 directory setting current=true
  directory=$(build_directory "$preset")
  shift
  [[ -f $directory/build.ninja ]] || current=false
  for setting; do
    grep -qsx "${setting%%=*}:[A-Z]*=${setting#*=}" "$directory/CMakeCache.txt" || current=false
  done
  $current || cmake -S "$project" --preset "$preset" --log-level=WARNING "${@/#/-D}" \
    </dev/null >/dev/null
}

# build PRESET [TARGET...]
build() {
  local directory
  directory=$(build_directory "$1")
  shift
  # A compiler takes up to 2 GB on a directory's unity file.
  local jobs by_memory
  jobs=$(nproc)
  by_memory=$(awk '/^MemTotal/ { print int($2 / 2000000) + 1 }' /proc/meminfo)
  ninja -C "$directory" -j "$((jobs < by_memory ? jobs : by_memory))" "$@" </dev/null 2>&1 |
    show_build_progress >&2
}

# Silent when there is nothing to do. On a terminal, progress stays on one line.
show_build_progress() {
  local line clear=''
  while IFS= read -r line; do
    case $line in
      'ninja: Entering'* | 'ninja: no work'* | '['*'] Re-checking globbed'*) ;;
      '['*'/'*'] '*)
        if [[ -t 1 ]]; then
          clear=$'\r\e[K'
          printf '%sunwindfs: building %s]' "$clear" "${line%%]*}"
        else
          echo "$line"
        fi
        ;;
      *)
        echo "$clear$line"
        clear=''
        ;;
    esac
  done
  printf %s "$clear"
}

# Builds build/unwindfs, without the packages that only the tests need.
build_program() {
  install_packages build "$@"
  [[ -f $project/build/build.ninja ]] || configure release UNWINDFS_TESTS=OFF
  build release unwindfs
}
