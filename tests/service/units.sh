#!/usr/bin/env bash
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/common.sh"
need systemd-analyze man

prefix="$work/a 100% prefix"
cmake --install "$build" --component runtime --prefix "$prefix" >/dev/null
export MANPATH=$prefix/share/man XDG_RUNTIME_DIR=$work
units=$prefix/lib/systemd

# It also checks that the programs and the man pages exist. A complaint need not change its exit status.
for kind in system user; do
  grep -qF "ExecStart=\"$work/a 100%% prefix/bin/shmbrokerd\" " "$units/$kind/shmbrokerd.service" ||
    fail "the $kind service does not start the installed daemon"
  setting() { sed -n "s/^$1=//p" "$units/$kind/shmbrokerd.service"; }
  (($(setting LimitNOFILE) + 0 > $(setting FileDescriptorStoreMax))) || fail "the $kind service cannot get its full store back"
  complaints=$(systemd-analyze "--$kind" verify --recursive-errors=no "$units/$kind"/shmbrokerd.{socket,service} 2>&1) ||
    fail "$complaints"
  [[ $complaints != *shmbrokerd* ]] || fail "$complaints"
done
systemd-analyze security --offline=true --threshold=25 "$units/system/shmbrokerd.service" | tail -n 1

# The packaged configuration changes nothing, also with its comment marks removed.
defaults=$(shmbrokerd --check-config)
[[ $(shmbrokerd --check-config --config "$root/systemd/shmbrokerd.json") == "$defaults" ]] ||
  fail "the packaged configuration differs from the defaults"
# A percentage rounds to a MiB, and the default level is not printed.
sed 's|^\( *\)// "|\1"|; /"75%"\|"log_level"/d' "$root/systemd/shmbrokerd.json" >"$work/spelled.json"
# The default for descriptors is less under a lower limit than the service's.
(($(ulimit -Hn) >= 8192)) || sed -i '/"fds"/d' "$work/spelled.json"
[[ $(shmbrokerd --check-config --config "$work/spelled.json") == "$defaults" ]] ||
  fail "the packaged configuration names other values than the defaults"
grep -oP '"\w+"(?=:)' <<<"$defaults" | while read -r key; do
  grep -qF "$key:" "$root/systemd/shmbrokerd.json" || fail "the packaged configuration omits $key"
done
