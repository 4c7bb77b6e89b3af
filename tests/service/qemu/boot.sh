#!/usr/bin/env bash
# Packages this build, and boots a guest that installs it and runs scenario.sh. The guest is made of this
# machine's own systemd, dpkg and tools, and has no disk and no network. It needs neither root nor KVM.
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/../common.sh"
here=$root/tests/service/qemu
need qemu-system-x86_64 cpio dpkg-shlibdeps file systemctl deb-systemd-helper
kernel=${SHMBROKER_TEST_KERNEL:-}
[[ -r $kernel && $(uname -m) == x86_64 ]] || skip "SHMBROKER_TEST_KERNEL names no x86-64 kernel; ./dev test sets it"

package DEB
guest=$work/initrd/root
umask 022
mkdir -p "$guest"/{dev,proc,run,sys,tmp,test,usr/{bin,sbin,lib,lib64},etc/systemd/system,var/{log,tmp}} \
  "$guest"/var/lib/dpkg/{info,updates,triggers}
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$guest/$folder"; done

# Each to the same path in the guest, with /bin and /lib under /usr.
copy() {
  printf '%s\n' "$@" | sed -E 's,^/(s?bin|lib|lib64)/,/usr/\1/,' | sort -u | xargs -d '\n' cp -RL --parents -t "$guest"
}
mapfile -t programs < <(type -P bash sh cat chmod chown cmp cp dd diff env find grep head mkdir mkfifo mount rm sed \
  setpriv sleep switch_root tar ldconfig perl start-stop-daemon dpkg dpkg-{deb,query,split,trigger} \
  deb-systemd-{helper,invoke} journalctl systemctl systemd-sysusers)
programs+=(/usr/lib/systemd/systemd{,-journald})
[[ ! -e /usr/lib/systemd/systemd-executor ]] || programs+=(/usr/lib/systemd/systemd-executor)
mapfile -t libraries < <({ ldd "${programs[@]}" "$build"/bin/{shmbrokerd,shmctl} 2>/dev/null || true; } |
  grep -v libshmbroker | grep -oP '\s\K/\S+(?= \()')
copy "${programs[@]}" "${libraries[@]}" /usr/lib/*/perl-base /usr/lib/os-release /usr/share/dpkg/*table \
  /usr/lib/systemd/{system,user}/*.{target,slice} /usr/lib/systemd/system/systemd-journald.{service,socket}
cp "$build"/bin/{actor,stream} "$here/scenario.sh" "$work"/packages/shmbroker{,-dev}_*.deb "$guest/test"
cp "$here"/*.service "$guest/etc/systemd/system"

printf '%s\n' root:x:0:0::/:/bin/sh alice:x:1001:1001::/tmp:/bin/sh bob:x:1002:1002::/tmp:/bin/sh \
  carol:x:1003:1003::/tmp:/bin/sh >"$guest/etc/passwd"
printf '%s\n' root:x:0: alice:x:1001: bob:x:1002: carol:x:1003: daq:x:1500: >"$guest/etc/group"
echo 5b0e3c7a91d24f68a7c1e2d3f4a5b6c7 >"$guest/etc/machine-id"

# dpkg checks the package's dependencies against the versions that this machine has.
echo 1 >"$guest/var/lib/dpkg/info/format"
needed=$(dpkg-deb -f "$guest"/test/shmbroker_*.deb Depends | sed 's/([^)]*)//g; s/[,|]/ /g')
# shellcheck disable=SC2086 # they are words
dpkg-query -W -f '${db:Status-Status} ${Package} ${Version} ${Provides}\n' | grep -wFf <(printf '%s\n' $needed) |
  sed -n 's/^installed //p' | sort -uk1,1 | while read -r name version provides; do
  printf '%s\n' "Package: $name" "Version: $version" "Provides: $provides" "Status: install ok installed" \
    "Architecture: all" "Maintainer: none" "Description: copied" ""
  touch "$guest/var/lib/dpkg/info/$name.list"
done >"$guest/var/lib/dpkg/status"

# systemd cannot make mount namespaces on the initramfs itself, so the root moves to a tmpfs.
for folder in bin sbin lib lib64 usr; do ln -s "root/$folder" "$work/initrd/$folder"; done
mkdir "$work/initrd/new"
cat >"$work/initrd/init" <<'END'
#!/bin/sh
mount -t tmpfs -o mode=0755 root /new && cp -a /root/. /new && exec switch_root /new /usr/lib/systemd/systemd
END
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd.cpio"

# With norandmaps qemu translates each library once, and not once per process.
timeout --foreground 800 qemu-system-x86_64 -accel tcg -cpu qemu64 -smp 1 -m 1024 -nic none -display none \
  -monitor none -serial "file:$work/guest.log" -no-reboot -kernel "$kernel" -initrd "$work/initrd.cpio" \
  -append 'console=ttyS0 quiet panic=-1 mitigations=off norandmaps systemd.unit=scenario.service systemd.show_status=0' ||
  echo "qemu ended with status $?"
cat "$work/guest.log"
grep -q '^the scenario passed' "$work/guest.log"
