#!/usr/bin/env bash
# Boots a guest with two NUMA nodes and a pool of huge pages, and runs the tests that need those. With
# SHMBROKER_TEST_LONG it also runs the tests of the patterns and a short torture, to try an old kernel.
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/../common.sh"
need qemu-system-x86_64 cpio
kernel=${SHMBROKER_TEST_KERNEL:-}
[[ -r $kernel && $(uname -m) == x86_64 ]] || skip "SHMBROKER_TEST_KERNEL names no x86-64 kernel; ./dev test sets it"

guest=$work/guest
mkdir -p "$guest"/{dev,proc,sys,tmp,test/{bin,lib}}
programs=("$build"/bin/{actor,memory_tests,shmbrokerd,shmctl})
[[ -z ${SHMBROKER_TEST_LONG:-} ]] || programs+=("$build"/bin/{keeper,pattern_tests,torture*})
cp "${programs[@]}" "$(type -P bash)" "$(type -P mount)" "$guest/test/bin"
ldd "$guest"/test/bin/* | grep -oP '=> \K/\S+' | sort -u | xargs cp -L -t "$guest/test/lib"
cp -L --parents /lib64/ld-linux-x86-64.so.2 "$guest"

cat >"$guest/init" <<END
#!/test/bin/bash
mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs dev /dev && mount -t tmpfs tmp /tmp
echo 16 >/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages
echo 8 >/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages
echo "Linux \$(</proc/sys/kernel/osrelease)"
set -e
memory_tests '[two nodes],huge pages come from*,a prefaulted session*,memory is locked*'
if [[ -n "${SHMBROKER_TEST_LONG:-}" ]]; then
  pattern_tests '~*a million*~*11 GB*~*250 senders*~*races its sender*~*thousands of*'
  for link in ring zeromq; do torture --link \$link --kills 200 --daemon-kills 20; done
fi
echo 'the guest passed'
read -rt 1 || true # for the serial port to send the rest
END
chmod +x "$guest/init"
(cd "$guest" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd.cpio"

nodes=()
for node in 0 1; do
  nodes+=(-object "memory-backend-ram,id=ram$node,size=1G" -numa "node,nodeid=$node,cpus=$node,memdev=ram$node")
done
# The kernel passes the last two words on as the environment, and ends the machine when the script has ended.
timeout --foreground 1700 qemu-system-x86_64 -accel tcg -cpu qemu64 -smp 2,sockets=2 -m 2G "${nodes[@]}" -nic none \
  -display none -monitor none -serial "file:$work/guest.log" -no-reboot -kernel "$kernel" -initrd "$work/initrd.cpio" \
  -append 'console=ttyS0 quiet panic=-1 mitigations=off norandmaps PATH=/test/bin LD_LIBRARY_PATH=/test/lib' ||
  echo "qemu ended with status $?"
sed '/Kernel panic/,$d' "$work/guest.log"
grep -q '^the guest passed' "$work/guest.log"
