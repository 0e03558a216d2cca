#!/bin/bash
# The life of the package on a host, from install to purge. `run` starts this inside a container.
# shellcheck source=tests/e2e/package/claims.sh
source /test/claims.sh

claim "the package installs on a bare system, and brings every library that it needs"
apt_get install /test/unwindfs.deb
prints "$(dpkg-query -W -f '${Version}' unwindfs)" unwindfs --version
not systemctl --quiet is-active unwindfs
not systemctl --quiet is-enabled unwindfs-record.timer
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
complaints=$(systemd-analyze verify unwindfs{,@second,-record}.service unwindfs-record.timer 2>&1)
[[ -z $complaints ]] || { echo "$complaints" && false; }
systemd-analyze security --threshold=40 unwindfs.service | tail -n 1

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

claim "the example recorder deletes a recording only once its profile is archived"
mkdir /etc/systemd/system/unwindfs-record.service.d
printf '[Service]\nExecStart=\nExecStart=%s -a -e cpu-clock -F 99 -- sleep 1\n' \
  /usr/libexec/unwindfs/record-host >/etc/systemd/system/unwindfs-record.service.d/short.conf
systemctl daemon-reload
not systemctl start unwindfs-record 2>/dev/null
eventually prints archive= journalctl --unit=unwindfs-record
sed -i "s|^OPTIONS=.*|&,archive=$state/archive,show-archived|" $settings
systemctl restart unwindfs
systemctl start unwindfs-record
first=$(ls $raw/host)
eventually test -e "$state/archive/host/$first"
head -c 3000 $raw/run.data >$raw/host/broken.data
cp $raw/host/broken.data "$state/archive/host" # Has its name, and not its mtime.
systemctl start unwindfs-record
[[ ! -e $raw/host/$first && -e $raw/host/broken.data ]]
prints cpu-clock as member perf evlist -i "$state/archive/host/$first"
refused as stranger cat "$state/archive/host/$first"
prints cpu-clock as member perf evlist -i "$views/host/$first"
refused as stranger cat "$views/host/$first"
systemctl enable --quiet --now unwindfs-record.timer

claim "installing it again keeps the settings and restarts the daemon"
pid=$(property unwindfs MainPID)
dpkg --install /test/unwindfs.deb >/dev/null
has_restarted "$pid"
grep -q "^OPTIONS=.*archive=" $settings

claim "a purge unmounts and removes the cache, and leaves the recordings and the archive alone"
before=$(find $raw "$state/archive/host/$first" -type f -exec sha256sum {} +)
apt_get purge unwindfs
not grep fuse.unwindfs /proc/mounts
sha256sum --quiet --check <<<"$before"
[[ ! -e $state/cache && ! -e $settings && -z $(find /etc/systemd -type l -name 'unwindfs*') ]]
echo "all claims hold"
