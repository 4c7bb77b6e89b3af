#!/usr/bin/env bash
# fresh_machine.sh [MIRROR]: runs the README's commands on the committed tree, in a minimal Debian 12 that has
# nothing else. Root lets ./dev fetch the packages; then an ordinary user runs all again. Needs root.
set -euo pipefail
root=$(readlink -f "$(dirname "$0")/..")
((EUID == 0)) || { echo "fresh_machine.sh: debootstrap needs root; run it with sudo" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
machine=$work/debian

debootstrap --variant=minbase bookworm "$machine" "$@" >"$work/debootstrap.log"
printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$machine/usr/sbin/policy-rc.d" # start no service
# How this machine reaches its mirror.
find /etc/apt/apt.conf.d -type f -exec grep -q '^Acquire::' {} ';' -exec cp -t "$machine/etc/apt/apt.conf.d" {} +
cp /etc/hosts "$machine/etc"
# A cached object is used only where the compiler and every header are the same, so it hides no missing package.
mkdir "$machine/root/.cache"
if cache=$(ccache --get-config cache_dir 2>/dev/null) && [[ -d $cache ]]; then
  cp -r "$cache" "$machine/root/.cache/ccache"
fi
mkdir "$machine/src"
git -C "$root" archive HEAD | tar -xC "$machine/src"

cat >"$machine/steps" <<'END'
set -eux
mount -t proc proc /proc
mount -t tmpfs tmpfs /dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
ln -sf pts/ptmx /dev/ptmx
useradd --create-home newcomer
cp -r /src /home/newcomer/shmbroker
chown -R newcomer: /home/newcomer
cd /src
./dev demo
./dev test -R 'the pipeline demo'
cp -r /root/.cache /home/newcomer && chown -R newcomer: /home/newcomer # the compiler's cache saves a build
su --login newcomer -c 'cd shmbroker && ./dev demo && ./dev test'
END
# The mounts and the processes end with the namespaces.
unshare --mount --pid --fork --kill-child sh -c "mount --rbind /sys '$machine/sys' && exec chroot '$machine' bash /steps"
