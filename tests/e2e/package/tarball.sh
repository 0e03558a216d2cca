#!/bin/bash
# The life of the static program's tarball on a host, from install to purge. `run` starts this
# inside a container.
# shellcheck source=tests/e2e/package/claims.sh
source /test/claims.sh

claim "the tarball installs on a system that lacks the build's libraries, and starts nothing"
apt_get install linux-perf libnss-systemd man-db
not grep -E 'libfuse3|libZydis|libabsl|libspdlog|libfmt|libarchive|libcapstone' <(ldconfig -p)
tar -C /test -xf /test/unwindfs-*.tar.gz
installer=$(echo /test/unwindfs-*/install)
prints /usr/local/bin/unwindfs "$installer"
prints 'unwindfs convert' man unwindfs
not systemctl --quiet is-active unwindfs
complaints=$(systemd-analyze verify /usr/local/lib/systemd/system/unwindfs{.,-}* 2>&1)
[[ -z $complaints ]] || { echo "$complaints" && false; }

# Users and groups that only systemd's module of NSS knows, as only LDAP's would.
mkdir -p /etc/userdb
add_record() {
  echo "$4" >"/etc/userdb/$2.$1"
  ln -s "$2.$1" "/etc/userdb/$3.$1"
}
add_user() { add_record user "$1" "$2" "{\"userName\": \"$1\", \"uid\": $2, \"gid\": $2}"; }
add_group() { add_record group "$1" "$2" "{\"groupName\": \"$1\", \"gid\": $2}"; }
add_group analysts 5000
add_group builders 5001
add_user member 5100 && add_group member 5100 && touch /etc/userdb/member:analysts.membership
add_user owner 5101 && add_group owner 5101 && touch /etc/userdb/owner:builders.membership
add_user stranger 5102 && add_group stranger 5102
for membership in /etc/userdb/*.membership; do echo '{}' >"$membership"; done
prints analysts id member
not grep -E 'analysts|builders|member|owner' /etc/group /etc/passwd

claim "the service's readers are a group that is not in /etc/group"
sed -i s/readers=unwindfs/readers=analysts/ $settings
systemctl enable --quiet --now unwindfs
install -D /test/spin /opt/app/spin
record $raw/run.data /opt/app/spin
eventually has_unwound
shows_caller member $views/run.data
refused as stranger cat $views/run.data
eventually prints ' ' property unwindfs StatusText

claim "a conversion has its owner's groups, and no others"
install -d -m 750 -g builders /opt/private
install /test/spin /opt/private/spin
for user in owner stranger; do
  record "/root/$user.data" /opt/private/spin
  chown $user "/root/$user.data"
  mv "/root/$user.data" $raw
done
prints 'main;caller;leaf' cat $views/.views/owner.data/stacks.folded
prints 0 not grep -c caller $views/.views/stranger.data/stacks.folded

claim "the host is recorded without end"
systemctl start unwindfs-record
has_window() {
  /opt/app/spin
  systemctl kill --kill-whom=main --signal=USR2 unwindfs-record
  unwindfs top $views/host --comm spin | grep caller
}
has_begun() { journalctl --unit=unwindfs-record | grep 'recording: '; }
eventually has_begun
eventually has_window 2>/dev/null
systemctl stop unwindfs-record

claim "the rows of each window are written once, for the group alone"
count() { find "$1" -type f | wc -l; }
systemctl enable --quiet --now unwindfs-rows.timer
has_all_rows() { systemctl start unwindfs-rows && (($(count $state/rows) == $(count $raw/host))); }
eventually has_all_rows
rows=("$state"/rows/*/*.ndjson.gz)
prints '"main","caller","leaf"' setpriv --reuid=5100 --regid=unwindfs --clear-groups zcat "${rows[@]}"
refused as stranger cat "${rows[0]}"
rm "${rows[@]}"
systemctl start unwindfs-rows
(($(count $state/rows) == 0))

claim "installing again restarts the service, and keeps the settings"
before=$(property unwindfs MainPID)
prints installed "$installer"
has_restarted "$before"
grep -q analysts $settings
shows_caller member $views/run.data

claim "removing stops the services, and a purge leaves only the recordings"
prints removed "$installer" --remove
[[ $(mounts_on $views) == 0 && -e $settings ]]
not systemctl --quiet is-active unwindfs-rows.timer
prints removed "$installer" --purge
[[ -z $(find /usr/local /etc -name '*unwindfs*') && ! -e $state/cache && -s $raw/run.data ]]
