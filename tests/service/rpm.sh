#!/usr/bin/env bash
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/common.sh"
need rpmbuild rpm2cpio cpio

package RPM
cd "$work"
query() { rpm --dbpath "$work/rpmdb" -qp "$@"; }
runtime=(packages/shmbroker-[0-9]*.rpm)
development=(packages/shmbroker-devel-*.rpm)

[[ $(query --configfiles "${runtime[@]}") == /etc/shmbroker/shmbrokerd.json ]] || fail "the configuration is not marked"
[[ $(query --scripts "${runtime[@]}") == *"try-restart shmbrokerd.service"* ]] || fail "an upgrade does not restart"
[[ $(query --requires "${development[@]}") == *"shmbroker = "* ]] || fail "the headers do not need the library"
if query --list "${runtime[@]}" "${development[@]}" | grep -v 'shmbroker\|shmctl\|shmtimeframe\|\.build-id'; then
  fail "the packages claim those folders of others"
fi

rpm2cpio "${runtime[@]}" | cpio --quiet -id
ls usr/lib/systemd/{system,user}/shmbrokerd.{socket,service} usr/lib/sysusers.d/shmbroker.conf \
  usr/share/man/{man1/shmctl.1,man5/shmbrokerd.json.5,man8/shmbrokerd.8}.gz \
  usr/share/bash-completion/completions/shmctl >/dev/null
grep -q '^ExecStart=/usr/bin/shmbrokerd ' usr/lib/systemd/system/shmbrokerd.service || fail "the unit has the wrong path"
[[ ! -e usr/include ]] || fail "the runtime package has headers"
usr/bin/shmctl run -- sh -c 'usr/bin/shmctl send s c usr/bin/shmctl & usr/bin/shmctl recv s c copy'
cmp usr/bin/shmctl copy

rpm2cpio "${development[@]}" | cpio --quiet -id
[[ -f usr/include/shmbroker/shmbroker.hpp && $(find -L usr -type f -name libshmbroker.so) &&
  $(find usr -name shmbroker-config.cmake) && $(find usr -name shmbroker.pc) ]] || fail "the development files are missing"
