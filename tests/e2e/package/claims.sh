# shellcheck shell=bash disable=SC2034 # The scripts that source this use its variables.
# Sourced by the scripts that `run` starts inside a container. Each of their claims builds on those
# before it, so the first that fails ends the script.
set -eEuo pipefail
export DEBIAN_FRONTEND=noninteractive
state=/var/lib/unwindfs
raw=$state/raw
views=/mnt/sanitized
settings=/etc/unwindfs/unwindfs.conf

report_failure() {
  ((BASH_SUBSHELL == 0)) || return 0
  journalctl --no-pager --output=short-monotonic | grep -e unwindfs -e fuse | tail -n 30
  echo "FAILED at line $1: $2"
}
trap 'report_failure "$LINENO" "$BASH_COMMAND"' ERR

claim() { echo "- $*"; }
as() { setpriv --reuid="$1" --regid="$1" --init-groups env "HOME=/home/$1" "${@:2}"; }
apt_get() { prints '' apt-get -y -qq --no-install-recommends -o Dpkg::Use-Pty=0 "$@"; }
property() { systemctl show --value --property="$2" "$1"; }
mounts_on() { grep -c " $1 fuse.unwindfs " /proc/mounts || true; }
record() { perf record -q -N -e cpu-clock --call-graph dwarf -o "$@"; }
not() { ! "$@"; }

# prints TEXT COMMAND...: the command succeeds, and its output has the text.
prints() {
  local output
  output=$("${@:2}" 2>&1) && [[ $output == *"$1"* ]] && return
  echo "expected '$1' from ${*:2}, and got: ${output:0:2000}"
  return 1
}

refused() { prints 'Permission denied' not "$@"; }

eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 0.1
  done
}

# shows_caller USER VIEW: the function that only unwinding finds is in the user's report.
shows_caller() { prints caller as "$1" perf report --stdio -i "$2"; }
has_unwound() { unwindfs status "$views" --json | grep -E '"unwinds": ?[1-9]'; }

has_restarted() {
  [[ $(property unwindfs MainPID) != "$1" && $(property unwindfs ActiveState) == active ]]
}
