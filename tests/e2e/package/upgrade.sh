#!/bin/bash
# The package replaces a running release 1.0.0. `run` starts this inside a container.
# shellcheck source=tests/e2e/package/claims.sh
source /test/claims.sh
archive=$state/archive
chain='main;caller;leaf'

running_version() { "/proc/$(property "$1" MainPID)/exe" --version; }
folded() { as "$1" cat "$2/.views/$3/stacks.folded"; }
addresses() { perf script -F time,ip -i "$1"; }
archive_sums() { find $archive -type f -exec sha256sum {} + | sort; }
# With no terminal, a question about the settings fails the install.
install_package() {
  prints 'Setting up unwindfs' \
    apt-get install --yes --allow-downgrades --no-install-recommends "$1" </dev/null
}

claim "release 1.0.0 converts and archives, with settings that were edited"
apt_get install /test/unwindfs-1.0.0.deb linux-perf
useradd --create-home --groups unwindfs member
useradd --create-home stranger
useradd --create-home owner
sed -i "s|^OPTIONS=.*|&,archive=$archive|" $settings
printf 'SOURCE=%s\nMOUNTPOINT=/mnt/second\nOPTIONS=policy=anonymous,readers=stranger\n' $raw \
  >/etc/unwindfs/second.conf
systemctl enable --quiet --now unwindfs unwindfs@second
prints 1.0.0 running_version unwindfs
install -D /test/spin /opt/app/removed
install -D /test/spin /opt/app/staying
record $raw/whole.data /opt/app/staying
record $raw/no-binary.data /opt/app/removed
record /root/deleted.data /opt/app/removed
chown owner /root/deleted.data
mv /root/deleted.data $raw
for name in whole no-binary deleted; do
  eventually test -e $archive/$name.data -a -e $archive/$name.data.symbols.tar.zst
done
addresses $views/no-binary.data >/root/no-binary.addresses
addresses $views/deleted.data >/root/deleted.addresses
folded member $views no-binary.data >/root/no-binary.folded
folded member $views deleted.data >/root/deleted.folded
grep -q $chain /root/no-binary.folded
grep -q $chain /root/deleted.folded

claim "a binary and a recording go, and the cache is copied as the manual says"
rm /opt/app/removed $raw/deleted.data
systemctl stop unwindfs 'unwindfs@*'
cp -a $state/cache $state/cache-1.0.0
systemctl start unwindfs unwindfs@second
archived=$(archive_sums)
edited=$(<$settings)
systemctl enable --quiet unwindfs-record.timer

claim "the upgrade asks nothing, and brings both services back at the new version"
exec 7<$views/no-binary.data
install_package /test/unwindfs.deb
exec 7<&-
version=$(dpkg-query -W -f '${Version}' unwindfs)
dpkg --compare-versions "$version" gt 1.0.0
prints "$version" running_version unwindfs
prints "$version" running_version unwindfs@second
[[ $(<$settings) == "$edited" && $(mounts_on $views) == 1 && $(mounts_on /mnt/second) == 1 ]]
systemctl --quiet is-enabled unwindfs

claim "the timer is gone, and the recorder in its place waits to be enabled"
[[ -z $(find /etc/systemd /usr/lib -name unwindfs-record.timer) ]]
not systemctl --quiet is-active unwindfs-record

claim "the index still has the callchains and names of the binary that is gone"
prints 0 not grep -c caller <(unwindfs convert $raw/no-binary.data --format folded -o - 2>&1)
addresses $views/no-binary.data | cmp - /root/no-binary.addresses
folded member $views no-binary.data | cmp - /root/no-binary.folded
prints $chain folded stranger /mnt/second no-binary.data # That mount has no archive.
shows_caller member $views/whole.data
prints ': ok' unwindfs cache verify --cache $state/cache
prints deleted.data unwindfs cache list --cache $state/cache

claim "the archive has the same chains and loses no name, and what gains nothing is not rewritten"
prints '' unwindfs warm $views
[[ $(archive_sums | grep /deleted) == "$(grep /deleted <<<"$archived")" ]]
[[ $(archive_sums | grep -c '[.]data$') == 3 ]]
addresses $archive/no-binary.data | cmp - /root/no-binary.addresses
unwindfs convert $archive/no-binary.data --format folded -o - | cmp - /root/no-binary.folded
archived=$(archive_sums)

claim "show-archived brings back the deleted recording's profile, for its readers alone"
[[ ! -e $views/deleted.data ]]
sed -i 's|^OPTIONS=.*|&,show-archived|' $settings
systemctl restart unwindfs
addresses $views/deleted.data | cmp - /root/deleted.addresses
folded member $views deleted.data | cmp - /root/deleted.folded
prints $chain folded owner $views deleted.data
refused as stranger cat $views/deleted.data

claim "top and the exports read the old archive"
prints leaf as member unwindfs top $archive
prints leaf as member unwindfs top $views/deleted.data
prints caller as member unwindfs convert $archive/deleted.data --format flamegraph -o -
prints caller zgrep -ao caller $views/.views/deleted.data/profile.pb.gz

claim "a new recording joins the archive"
record $raw/new.data /opt/app/staying
prints '' unwindfs warm $views/new.data
[[ -e $archive/new.data && $(archive_sums | grep -v /new.data) == "$archived" ]]

claim "1.0.0 refuses the new index, and runs again on the copy of its own"
systemctl stop unwindfs 'unwindfs@*'
sed -i 's|,show-archived||' $settings
archived=$(archive_sums)
install_package /test/unwindfs-1.0.0.deb
prints 'made by a newer unwindfs' not unwindfs cache list --cache $state/cache
mv $state/cache $state/cache-new
mv $state/cache-1.0.0 $state/cache
systemctl start unwindfs
prints 1.0.0 running_version unwindfs
folded member $views no-binary.data | cmp - /root/no-binary.folded
prints $chain folded member $views new.data
sha256sum --quiet --check <<<"$archived"
echo "all claims hold"
