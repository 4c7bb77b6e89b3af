#!/bin/bash
# Runs as root in the guest of boot.sh, and nowhere else.
set -Eeuo pipefail
[[ $(</proc/cmdline) == *systemd.unit=scenario.service* ]] || exit 1
explain() {
  ((BASH_SUBSHELL == 0)) || return 0
  echo "failed at line $1: $2"
  journalctl --no-pager -n 60
}
trap 'explain "$LINENO" "$BASH_COMMAND"' ERR
trap 'sleep 0.5' EXIT # for the serial port to send the rest
chmod 1777 /tmp
cd /tmp

config=/etc/shmbroker/shmbrokerd.json
links=(ring zeromq)
as_alice=(setpriv --reuid 1001 --regid 1001 --groups 1500)
as_bob=(setpriv --reuid 1002 --regid 1002 --groups 1500)
as_carol=(setpriv --reuid 1003 --regid 1003 --groups 1500)
as_outsider=(setpriv --reuid 1002 --regid 1002 --clear-groups)

step() { echo "${SECONDS} s: $*"; }
property() { systemctl show --value -p "$1" shmbrokerd.service; }
has() { [[ $("${@:2}" 2>&1) == *"$1"* ]]; }
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

has_received() { (($(<"receive-$1") >= $2)); }
streams_go_on() {
  local link
  for link in "${links[@]}"; do eventually has_received "$link" $(($(<"send-$link") + 40)); done
}

daemon=0
is_replaced() {
  local state
  state=$(systemctl show -p MainPID -p SubState shmbrokerd.service)
  [[ $state =~ MainPID=([0-9]+) && ${BASH_REMATCH[1]} != "$daemon" && $state == *=running* ]] || return 1
  daemon=${BASH_REMATCH[1]}
}
# What must be the same after each restart.
# Bytes and channels are compared for the user whose session is at rest. Endpoints are charged at their peak,
# which a restart forgets.
facts() {
  shmctl show parked --json --owner carol | grep -Ev '"(oldest_queued_seconds|stalled)"' && # those go with the time
    shmctl metrics | grep -E -e '_limit' -e '^shmbroker_user_(committed_bytes\{|resource_used.*"channels",)uid="1003"' \
      -e '^shmbroker_user_resource_used.*"(sessions|clients|fds)",uid="100."'
}
is_as_before() { [[ $(facts) == "$before" ]]; }
survives() {
  eventually is_replaced
  streams_go_on
  eventually is_as_before || { diff <(echo "$before") <(facts) && false; }
}

# The client that this shell drives, line by line.
start() { echo "$*" >&"${client[1]}"; }
replies() {
  local reply
  read -r -t 60 reply <&"${client[0]}"
  [[ $reply == *"$1"* ]] || { echo "the client replied: $reply" && false; }
}
tell() { start "$@" && replies ok; }

step "the packages install, and the first client starts the daemon, which admits one group"
mkdir /etc/systemd/system/shmbrokerd.socket.d
printf '[Socket]\nSocketMode=0660\nSocketGroup=daq\n' >/etc/systemd/system/shmbrokerd.socket.d/group.conf
dpkg -i /test/*.deb >/dev/null
[[ $(systemctl is-enabled shmbrokerd.socket) == enabled && $(property ActiveState) == inactive ]]
[[ -f /usr/include/shmbroker/shmbroker.hpp && -f /usr/share/man/man1/shmctl.1.gz ]]
"${as_alice[@]}" shmctl send files c /usr/bin/bash --chunk 64k 2>&1 | cat &
"${as_alice[@]}" shmctl recv files c copy 2>&1 | cat
wait $!
cmp /usr/bin/bash copy
is_replaced
grep -qE "^Uid:\s+$(grep ^shmbroker: /etc/passwd | sed -E 's/^[^:]*:x:([1-9][0-9]*).*/\1/')\s" "/proc/$daemon/status"
grep -qE '^CapBnd:\s+0+$' "/proc/$daemon/status"
has "keeps the sessions across a restart" "${as_bob[@]}" shmctl doctor
[[ $(find /run/shmbroker/control -printf '%m %u %g') == "660 root daq" ]]
has "Permission denied" "${as_outsider[@]}" shmctl list
has 'join the group "daq"' "${as_outsider[@]}" shmctl doctor

step "two users stream on both links"
declare -A senders receivers
for link in "${links[@]}"; do
  "${as_alice[@]}" /test/stream send "$link" bob &
  senders[$link]=$!
  eventually test -s "send-$link"
  "${as_bob[@]}" /test/stream receive "$link" alice &
  receivers[$link]=$!
  eventually test -s "receive-$link"
done
"${as_carol[@]}" shmctl create parked --size 4M
"${as_carol[@]}" shmctl create parked --region card --size 1M --prefault
mkfifo listener
"${as_carol[@]}" /test/actor <listener >listener.out &
listener=$!
exec 8>listener
printf '%s\n' 'open session=parked' 'receiver channel=news pattern=broadcast' >&8
eventually has $'ok\nok' cat listener.out
printf '%s\n' 'open session=parked' sender 'send count=100 size=4k' 'sender channel=news pattern=broadcast' \
  'region name=card size=1M' 'block count=10' pass | "${as_carol[@]}" /test/actor >parker.out
if grep -vx ok parker.out; then false; fi
coproc client { "${as_bob[@]}" /test/actor; }
tell open
eventually has "3 sessions, 6 clients" property StatusText
before=$(facts)
[[ $before == *'"queued_messages": 100'* && $before == *'"broadcast"'* && $before == *'"card"'* ]]
[[ $before == *'shmbroker_user_committed_bytes{uid="1003"}'* && $before == *'resource="fds",uid="1002"'* ]]
has 'region_used_bytes{region="card",session="parked",uid="1003"} 640' shmctl metrics

step "systemctl restart, after systemd itself was restarted"
systemctl daemon-reexec
systemctl restart shmbrokerd
survives

step "while the daemon is frozen, streams go on, a request waits and a client dies; then kill -9"
mkfifo victim
"${as_bob[@]}" /test/actor <victim >victim.out &
victim=$!
exec 9>victim
printf '%s\n' open 'allocate count=3 size=1M' >&9
eventually has $'ok\nok' cat victim.out
kill -STOP "$daemon"
kill -KILL "$victim"
wait "$victim" 2>/dev/null || true
start sender channel=late
streams_go_on
kill -KILL "$daemon"
replies ok
survives
has '"used_bytes": 0' shmctl show s --json --owner bob
eventually has "died: reclaimed 3 MiB" journalctl -p warning SHMBROKER_SESSION=s SHMBROKER_UID=1002 "SHMBROKER_PID=$victim"

step "an upgrade of the package, here with a short watchdog"
mkdir /run/systemd/system/shmbrokerd.service.d
printf '[Service]\nWatchdogSec=5s\n' >/run/systemd/system/shmbrokerd.service.d/short.conf
dpkg -i /test/shmbroker_*.deb >/dev/null
survives

step "the watchdog leaves a working daemon alone, and replaces one that hangs"
is_fed() { (($(property WatchdogTimestampMonotonic) > $1)) && [[ $(property MainPID) == "$daemon" ]]; }
eventually is_fed $(($(property ActiveEnterTimestampMonotonic) + 1000000))
kill -STOP "$daemon"
rm -r /run/systemd/system/shmbrokerd.service.d
systemctl daemon-reload
survives
eventually has "Watchdog timeout" journalctl -u shmbrokerd

step "reload applies a good file and refuses a bad one, which a restart then survives"
echo '{"users": {"alice": {"bytes": "100MiB"}}}' >"$config"
systemctl reload shmbrokerd
before=$(facts)
[[ $before == *'shmbroker_user_limit_bytes{uid="1001"} 104857600'* ]]
echo '{"bugdet": "1GiB"}' >"$config"
if systemctl reload shmbrokerd 2>/dev/null; then false; fi
[[ $(property MainPID) == "$daemon" && $(facts) == "$before" ]]
eventually has '"bugdet": unknown key' property StatusText
kill -KILL "$daemon"
survives

step "state of a later release is refused, and systemd keeps it until that release is back"
index=$(find /proc/1/fd -lname '*shmbroker-index*')
set_format() { printf '%b' "\\0$1" | dd of="$index" bs=1 seek=8 conv=notrunc status=none; }
echo '{"users": {"alice": {"bytes": "100MiB"}}}' >"$config"
set_format 11
kill -KILL "$daemon"
is_refused_twice() { (($(journalctl -p err -u shmbrokerd | grep -c 'cannot take over.*format 9') >= 2)); }
eventually is_refused_twice
streams_go_on
set_format 2
survives

step "every message has arrived, once and in order"
for link in "${links[@]}"; do
  kill -TERM "${senders[$link]}"
  wait "${senders[$link]}"
  wait "${receivers[$link]}"
  cmp "send-$link" "receive-$link"
  echo "  $link: $(<"receive-$link") messages"
done
[[ $(printf '%s\n' 'open session=parked' receiver 'expect count=100' | "${as_carol[@]}" /test/actor) == $'ok\nok\nok' ]]
printf '%s\n' 'expect count=10' exit >&8
wait "$listener"
[[ $(<listener.out) == $'ok\nok\nok' ]]

step "after a real stop clients get daemon_lost, though the socket still listens"
tell receiver channel=idle
start take
eventually has '"for": "message"' shmctl show s --json --owner bob
systemctl stop shmbrokerd.service 2>/dev/null
replies "the daemon has ended"
start sender channel=after
replies "open a new Session"
tell leave
tell open
[[ $(shmctl list) != *parked* ]]

step "a bad file does not stop an idle daemon from restarting"
tell leave
eventually has "0 sessions" property StatusText
echo '{"bugdet": "1GiB"}' >"$config"
systemctl restart shmbrokerd
has "shmbroker_config_refused 1" shmctl metrics
has 'shmbroker_user_limit_bytes{uid="1001"} 104857600' "${as_alice[@]}" shmctl metrics
has '"bugdet": unknown key' shmctl doctor
tell open

step "the user units"
systemctl start alice.service
own=("${as_alice[@]}" env XDG_RUNTIME_DIR=/run/user/1001 SHMBROKER_SOCKET=/run/user/1001/shmbroker/control)
"${own[@]}" systemctl --user start shmbrokerd.socket
"${own[@]}" shmctl create mine
"${own[@]}" systemctl --user restart shmbrokerd
"${own[@]}" systemctl --user reload shmbrokerd
has mine "${own[@]}" shmctl list

step "purging the packages stops the service"
dpkg --purge shmbroker shmbroker-dev >/dev/null
start sender channel=purged
replies "open a new Session"
[[ ! -e /run/shmbroker/control && ! -e $config && ! -L /etc/systemd/system/sockets.target.wants/shmbrokerd.socket ]]

echo "the scenario passed in $SECONDS s"
