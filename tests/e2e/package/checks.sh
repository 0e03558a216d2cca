#!/bin/bash
# The life of the package on a host, from install to purge. `run` starts this inside a container.
# shellcheck source=tests/e2e/package/claims.sh
source /test/claims.sh

claim "the package installs on a bare system, and brings every library that it needs"
apt_get install /test/unwindfs.deb
prints "$(dpkg-query -W -f '${Version}' unwindfs)" unwindfs --version
not systemctl --quiet is-active unwindfs
not systemctl --quiet is-enabled unwindfs-record
[[ -d $views && -s /usr/share/doc/unwindfs/third-party/libiberty-dev ]]
apt_get install linux-perf libpam-systemd man-db
prints 'unwindfs convert' man unwindfs
useradd --create-home --groups unwindfs member
useradd --create-home stranger
useradd --create-home owner
chmod 700 /home/owner
install -o owner /test/spin /home/owner/spin
install -D /test/spin /opt/app/spin

claim "systemd-analyze verify is clean, and the exposure is 4.0 or lower"
complaints=$(systemd-analyze verify unwindfs{,@second,-record}.service 2>&1)
[[ -z $complaints ]] || { echo "$complaints" && false; }
systemd-analyze security --threshold=40 unwindfs.service | tail -n 1
systemd-analyze security --threshold=40 unwindfs-record.service | tail -n 1

claim "the unit is ready only once the mount answers"
systemctl enable --quiet --now unwindfs
[[ $(mounts_on $views) == 1 ]]
timeout 5 ls $views
eventually prints ' ' property unwindfs StatusText

claim "a recording that is dropped in is converted unasked"
record $raw/run.data /opt/app/spin
eventually has_unwound

claim "a member of the group runs perf report, and a stranger is refused"
shows_caller member $views/run.data
refused as stranger cat $views/run.data

claim "a member cannot read a raw stack, even of a recording that is open to all"
grep -q stack-secret-42 $raw/run.data
chmod 644 $raw/run.data
refused as member cat $raw/run.data
refused as member ls $state/cache
prints 0 not as member grep -c stack-secret-42 $views/run.data

claim "binaries in a private home and the kernel's symbols can be read"
record /root/home.data /home/owner/spin
chown owner /root/home.data
mv /root/home.data $raw
prints 'main;caller;leaf' as member cat $views/.views/home.data/stacks.folded
record $raw/by-root.data /home/owner/spin
prints 'main;caller;leaf' as member cat $views/.views/by-root.data/stacks.folded
record $raw/kernel.data dd if=/dev/zero of=/dev/null bs=1M count=2000 status=none
prints vfs_read as member cat $views/.views/kernel.data/stacks.folded

claim "the daemon cannot write to the recordings"
prints 'Read-only file system' not nsenter --mount --target "$(property unwindfs MainPID)" \
  touch $raw/run.data

claim "the symbols bundle, whose library is loaded on demand, can be made"
[[ $(as member cat $views/.views/home.data/symbols.tar.zst | wc -c) -gt 0 ]]

claim "the journal has priorities"
head -c 3000 $raw/run.data >$raw/broken.data
prints 'Input/output error' not cat $views/broken.data
eventually prints broken.data journalctl --unit=unwindfs --priority=warning
rm $raw/broken.data

claim "the daemon feeds the watchdog, and comes back after SIGKILL"
mkdir /etc/systemd/system/unwindfs.service.d
printf '[Service]\nWatchdogSec=4\n' >/etc/systemd/system/unwindfs.service.d/watchdog.conf
systemctl daemon-reload
pid=$(property unwindfs MainPID)
kill -KILL "$pid"
eventually has_restarted "$pid"
fed=$(property unwindfs WatchdogTimestampMonotonic)
eventually not prints "$fed" property unwindfs WatchdogTimestampMonotonic
[[ $(property unwindfs NRestarts) == 1 && $(mounts_on $views) == 1 ]]
shows_caller member $views/run.data
rm -r /etc/systemd/system/unwindfs.service.d
systemctl daemon-reload

claim "stop unmounts, even with a view open and after MOUNTPOINT was edited"
exec 7<$views/run.data
sed -i 's|^MOUNTPOINT=.*|MOUNTPOINT=/srv/views|' $settings
systemctl stop unwindfs
exec 7<&-
[[ $(mounts_on $views) == 0 && $(property unwindfs Result) == success ]]
systemctl start unwindfs
shows_caller member /srv/views/run.data
sed -i "s|^MOUNTPOINT=.*|MOUNTPOINT=$views|" $settings
systemctl restart unwindfs
[[ $(mounts_on /srv/views) == 0 && $(mounts_on $views) == 1 ]]

claim "a wrong setting fails the start, names the fix and leaves no mount"
fails_to_start() {
  printf 'SOURCE=%s\nMOUNTPOINT=%s\nOPTIONS=%s\n' $raw "$2" "$3" >"/etc/unwindfs/$1.conf"
  not systemctl start "unwindfs@$1" 2>/dev/null
  systemctl stop "unwindfs@$1"
  eventually prints "$4" journalctl --output=cat --identifier="unwindfs@$1"
  rm "/etc/unwindfs/$1.conf"
}
fails_to_start typo /mnt/typo eagre eager
fails_to_start inside $raw/views eager 'side by side'
fails_to_start taken $views eager 'unmount it'
[[ $(mounts_on /mnt/typo) == 0 && $(mounts_on $views) == 1 && ! -e $raw/views ]]

claim "the template unit serves a second mount"
printf 'SOURCE=%s\nMOUNTPOINT=/mnt/second\nOPTIONS=policy=anonymous,readers=stranger\n' $raw \
  >/etc/unwindfs/second.conf
systemctl start unwindfs@second
prints 'main;caller;leaf' as stranger cat /mnt/second/.views/run.data/stacks.folded
refused as member cat /mnt/second/run.data

claim "an fstab line mounts, through mount and as a .mount unit"
mkdir /mnt/fstab
echo "$raw /mnt/fstab fuse.unwindfs defaults,nofail,noatime,_netdev,x-systemd.mount-timeout=30,\
allow_other,readers=unwindfs,cache=$state/cache 0 0" >>/etc/fstab
systemctl daemon-reload
mount /mnt/fstab
shows_caller member /mnt/fstab/run.data
umount /mnt/fstab
eventually not systemctl --quiet is-active mnt-fstab.mount
systemctl start mnt-fstab.mount
shows_caller member /mnt/fstab/run.data
systemctl stop mnt-fstab.mount
[[ $(mounts_on /mnt/fstab) == 0 ]]

claim "the user unit serves a user's own recordings"
systemctl start "user@$(id -u owner)"
owner_runs() { as owner env "XDG_RUNTIME_DIR=/run/user/$(id -u owner)" "$@"; }
complaints=$(owner_runs systemd-analyze --user verify unwindfs.service 2>&1)
[[ -z $complaints ]] || { echo "$complaints" && false; }
owner_runs systemctl --user start unwindfs
install -o owner -m 600 $raw/home.data /home/owner/profiles/
eventually shows_caller owner /home/owner/sanitized/home.data
owner_runs systemctl --user stop unwindfs
[[ $(mounts_on /home/owner/sanitized) == 0 ]]

claim "an archive can be added to the settings"
sed -i "s|^OPTIONS=.*|&,archive=$state/archive,show-archived|" $settings
systemctl restart unwindfs
prints 'and archived' unwindfs warm $views/run.data
shows_caller member $state/archive/run.data
refused as stranger cat $state/archive/run.data

claim "one command records the host, and brings up the mount"
recordings_begun() { journalctl --unit=unwindfs-record | grep -c 'recording: ' || true; }
has_begun() { (($(recordings_begun) >= $1)); }
newest_window() { unwindfs status $views --json | grep -o 'host/[-0-9]*/[0-9_]*[.]data'; }
windows() { find $raw/host -name '*.data' | wc -l; }
systemctl stop unwindfs
# It is running before perf is, in a mount namespace where its path has another file than here.
install -D /bin/true /opt/app/boxed
systemd-run --quiet --unit=boxed --uid=owner --property=BindReadOnlyPaths=/test/spin:/opt/app/boxed \
  /opt/app/boxed for-ever
systemctl enable --quiet --now unwindfs-record
[[ $(mounts_on $views) == 1 ]]
prints '-a --every=5m --keep=30d --keep-size=10G' \
  tr '\0' ' ' <"/proc/$(property unwindfs-record MainPID)/cmdline"
eventually has_begun 1

claim "windows have the names of a container, a private home and the kernel, for the group alone"
has_in_windows() {
  as owner /home/owner/spin
  dd if=/dev/zero of=/dev/null bs=1M count=5000 status=none
  systemctl kill --kill-whom=main --signal=USR2 unwindfs-record
  as member unwindfs convert $views/host --comm "$1" --format folded -o - 2>&1 | grep "$2"
}
eventually has_in_windows boxed 'main;caller;leaf'
systemctl stop boxed
eventually has_in_windows spin 'main;caller;leaf'
eventually has_in_windows dd vfs_read
window=$(newest_window)
prints cpu-clock as member perf evlist -i "$views/$window"
cmp "$views/$window" "$raw/$window"
refused as stranger cat "$views/$window"
prints '' unwindfs audit "$raw/$window"
prints age_seconds as member unwindfs status $views --json

claim "the recorder can write nowhere else, and comes back when perf dies"
pid=$(property unwindfs-record MainPID)
prints 'Read-only file system' not nsenter --mount --target "$pid" touch $raw/run.data
while read -r process; do
  [[ $(cat "/proc/$process/comm" || true) != perf ]] || kill -KILL "$process"
done <"/sys/fs/cgroup$(property unwindfs-record ControlGroup)/cgroup.procs"
eventually has_begun 2

claim "installing it again keeps the settings, restarts both services and loses no window"
pid=$(property unwindfs MainPID)
as owner /home/owner/spin
before=$(windows)
dpkg --install /test/unwindfs.deb >/dev/null
has_restarted "$pid"
eventually has_begun 3
(($(windows) > before))
grep -q "^OPTIONS=.*archive=" $settings

claim "a purge unmounts and removes the cache, and leaves recordings, windows and the archive alone"
before=$(find $raw $state/archive/run.data -type f -exec sha256sum {} +)
apt_get purge unwindfs
not grep fuse.unwindfs /proc/mounts
sha256sum --quiet --check <<<"$before"
[[ ! -e $state/cache && ! -e $settings && -z $(find /etc/systemd -type l -name 'unwindfs*') ]]
echo "all claims hold"
