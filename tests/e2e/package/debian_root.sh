# shellcheck shell=bash
# Sourced, as root: makes a bare Debian from this machine's apt sources, and runs things in it.

# debian_codename RELEASE: of a release that the project supports, given by number or by name.
debian_codename() {
  case $1 in
    12 | bookworm) echo bookworm ;;
    13 | trixie) echo trixie ;;
    *) die "'$1' is not a supported Debian release: give 12 or 13" ;;
  esac
}

# debian_sources CODENAME: a sources.list for that release, from the archives that this machine uses.
debian_sources() {
  # shellcheck disable=SC2016 # apt expands these.
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
    'Origin: Debian' 'Component: main' |
    sed -nE "s/ [a-z]+(-updates|-security)? main\$/ $1\\1 main/p" | sort -u | grep .
}

# bootstrap_root DIRECTORY RELEASE [PACKAGE,...]: apt, the essential packages and those named.
bootstrap_root() {
  local codename sources
  codename=$(debian_codename "$2") || exit
  sources=$(debian_sources "$codename") ||
    { apt-get update -qq; sources=$(debian_sources "$codename"); } ||
    die "this machine's apt has no source for Debian"
  say "bootstrapping Debian $2 in $1"
  rm -rf --one-file-system "$1.partial"
  # A proxy is set up in apt's configuration.
  mmdebstrap --quiet --variant=apt ${3:+"--include=$3"} --dpkgopt=force-unsafe-io \
    --aptopt="$(apt-config dump Acquire::http Acquire::https; echo 'Acquire::Retries "3";')" \
    "$codename" "$1.partial" - <<<"$sources"
  # A first boot would make this link, which fusermount3 needs.
  ln -sf ../proc/self/mounts "$1.partial/etc/mtab"
  mv "$1.partial" "$1"
}

# in_root DIRECTORY COMMAND...: with this machine's network and kernel, and an empty environment.
# Its mounts and processes end with it.
in_root() {
  cp --remove-destination /etc/resolv.conf /etc/hosts "$1/etc/"
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount --pid --fork --kill-child bash -ec '
    root=$1
    shift
    mount --bind "$root" "$root"
    mount -t proc proc "$root/proc"
    mount --rbind /sys "$root/sys"
    mount --rbind /dev "$root/dev"
    cd "$root"
    # A plain chroot would forbid user namespaces.
    mount --move . /
    exec chroot . env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive "$@"
  ' bash "$@"
}

# boot_root DIRECTORY UNIT: boots its systemd into the unit, with /dev/fuse and no network, and
# returns when it has powered off.
boot_root() (
  hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) ||
    die "systemd needs a cgroup2 hierarchy, and none is mounted"
  group=$(mktemp -d "$hierarchy/unwindfs-test.XXXXXX")
  trap 'find "$group" -depth -type d -delete' EXIT
  # The container takes that group as the root of its own hierarchy, so that this works whether or
  # not this machine runs systemd.
  # shellcheck disable=SC2016 # The inner shells expand these.
  bash -c 'echo $$ >"$1/cgroup.procs" && shift && exec "$@"' bash "$group" \
    unshare --cgroup --mount --pid --fork --kill-child --mount-proc bash -ec '
      umount --recursive /sys/fs/cgroup
      mount -t cgroup2 cgroup2 /sys/fs/cgroup
      mount -t tmpfs tmpfs /run
      mknod --mode=666 /run/fuse c 10 229
      export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
      exec timeout --kill-after=10 600 systemd-nspawn --quiet --boot --directory="$1" \
        --capability=CAP_SYSLOG \
        --keep-unit --register=no --link-journal=no --private-network --console=read-only \
        --system-call-filter="perf_event_open landlock_add_rule landlock_create_ruleset" \
        --system-call-filter=landlock_restrict_self --bind=/run/fuse:/dev/fuse "systemd.unit=$2"
    ' bash "$1" "$2" </dev/null
)
