#!/usr/bin/env bash
# namespaces.sh SCENARIO: runs one of these on every network transport, in network namespaces of its own.
#   cross    send -> bridge -> a veth pair -> bridge -> recv, where each side has a daemon of its own
#   vanish   the veth pair goes down under an idle stream, so that no packet tells of it
#   retry    a sender waits for a receiver whose port is one of only two local ports
#   rename   a sender waits for a host whose name then moves to another address
set -euo pipefail

read -ra transports <<<"${TRANSPORTS:-zeromq nanomsg ofi}"

await() { until "$@"; do sleep 0.02; done; }
is_idle() { [[ -z $(ss -tnH state established | awk '$2 != 0') ]]; }
attempts() { awk '/^Tcp: [0-9]/ {print $6}' /proc/net/snmp; }
has_tried() { (($(attempts) >= $1)); }
in_far() { nsenter --net --target "$far" "$@"; }

connect_far() {
  mkfifo "$TMPDIR/ready"
  # shellcheck disable=SC2016 # for the inner shell
  unshare --net sh -c 'echo >"$TMPDIR/ready" && exec sleep 200' &
  far=$!
  read -r <"$TMPDIR/ready"
  ip link add near type veth peer name far netns "$far"
  ip address add 10.0.0.1/24 dev near
  ip link set near up
  in_far sh -c 'ip address add 10.0.0.2/24 dev far && ip link set far up'
}

cross() {
  head -c 30000001 /dev/urandom >"$TMPDIR/sent"
  connect_far
  for transport in "${transports[@]}"; do
    in_far shmctl run -- "$0" far "$transport" &
    shmctl run -- "$0" near "$transport"
    wait $!
    cmp "$TMPDIR/sent" "$TMPDIR/received"
    rm "$TMPDIR/received"
  done
}

vanish() {
  local port=5555 receivers=()
  connect_far
  echo 123 >"$TMPDIR/sent"
  mkfifo "$TMPDIR/input"
  exec 3<>"$TMPDIR/input"
  for transport in "${transports[@]}"; do
    for method in bind connect; do
      local channel=name=c,transport=$transport,endMarker=true,keepAlive=4000,address=tcp://
      if [[ $method == bind ]]; then channel+=10.0.0.1:$((++port)) other=connect; else channel+=10.0.0.2:$((++port)) other=bind; fi
      shmctl recv s c --channel-config "$channel,type=pull,method=$method" >"$TMPDIR/$port" 2>"$TMPDIR/$port.log" &
      receivers+=($!)
      cat "$TMPDIR/sent" - <&3 | in_far shmctl send s c --chunk 2 --channel-config "$channel,type=push,method=$other" &
      await cmp -s "$TMPDIR/$port" "$TMPDIR/sent"
    done
  done
  # An acknowledgement that is under way would be sent again for minutes, in place of the probes.
  await is_idle
  in_far ip address flush dev far
  for receiver in "${receivers[@]}"; do
    if wait "$receiver"; then echo "a receiver took the stream for whole" && exit 1; fi
  done
  (($(grep -l peer_lost "$TMPDIR"/*.log | wc -l) == 2 * ${#transports[@]}))
}

retry() {
  local port=40000 range=/proc/sys/net/ipv4/ip_local_port_range # each network namespace has its own
  ip link set lo up
  echo payload >"$TMPDIR/sent"
  for transport in "${transports[@]}"; do
    local channel=name=c,transport=$transport,endMarker=true,address=tcp://127.0.0.1:$((port += 10)) enough=$(($(attempts) + 6))
    echo "$port $((port + 1))" >$range
    shmctl send s c "$TMPDIR/sent" --channel-config "$channel,type=push,method=connect" &
    await has_tried $enough
    shmctl recv s c "$TMPDIR/$transport" --channel-config "$channel,type=pull,method=bind"
    wait $!
    cmp "$TMPDIR/sent" "$TMPDIR/$transport"
  done
}

rename() {
  local port=5555
  ip link set lo up
  echo payload >"$TMPDIR/sent"
  echo 'hosts: files' >"$TMPDIR/nsswitch.conf" && touch "$TMPDIR/hosts"
  for file in hosts nsswitch.conf; do mount --bind "$TMPDIR/$file" "/etc/$file"; done # in this namespace alone
  for transport in "${transports[@]}"; do
    local channel=name=c,transport=$transport,endMarker=true enough=$(($(attempts) + 2))
    ((++port))
    echo '127.0.0.2 receiver.test' >"$TMPDIR/hosts"
    shmctl send s c "$TMPDIR/sent" --channel-config "$channel,type=push,method=connect,address=tcp://receiver.test:$port" &
    await has_tried $enough
    echo '127.0.0.3 receiver.test' >"$TMPDIR/hosts"
    shmctl recv s c "$TMPDIR/$transport" --channel-config "$channel,type=pull,method=bind,address=tcp://127.0.0.3:$port"
    wait $!
    cmp "$TMPDIR/sent" "$TMPDIR/$transport"
  done
}

case ${1:?} in
  inside)
    TMPDIR=$(mktemp -d) && export TMPDIR
    trap 'rm -rf "$TMPDIR"' EXIT
    "$2"
    ;;
  near)
    shmctl bridge s local net --channel-config "name=net,type=push,method=connect,address=tcp://10.0.0.2:5555,transport=$2,endMarker=true" &
    shmctl send s local "$TMPDIR/sent" --chunk 1MiB
    wait $!
    ;;
  far)
    shmctl bridge s net local --channel-config "name=net,type=pull,method=bind,address=tcp://*:5555,transport=$2,endMarker=true" &
    shmctl recv s local "$TMPDIR/received"
    wait $!
    ;;
  *)
    if ! command -v ip >/dev/null || ! unshare --net ip link add near type veth peer name far 2>/dev/null; then
      echo "skipped, because it needs root, ip and veth"
      exit 0
    fi
    # The end of the namespace's first process ends all the others.
    exec timeout -s KILL 200 unshare --net --pid --fork --kill-child --mount-proc "$0" inside "$1"
    ;;
esac
