#!/usr/bin/env bash
# send -> bridge -> a veth pair -> bridge -> recv, where each side has a network namespace and a daemon of its own.
set -euo pipefail

case ${1:-} in
  "")
    if ! command -v ip >/dev/null || ! unshare --net ip link add near type veth peer name far 2>/dev/null; then
      echo "skipped, because it needs root, ip and veth"
      exit 0
    fi
    # The end of the namespace's first process ends all the others.
    exec timeout 200 unshare --net --pid --fork --kill-child --mount-proc "$0" both
    ;;
  both)
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    export TMPDIR=$work
    head -c 30000001 /dev/urandom >"$work/sent"
    mkfifo "$work/ready"
    # shellcheck disable=SC2016 # for the inner shell
    unshare --net sh -c 'echo >"$TMPDIR/ready" && exec sleep 200' &
    far=$!
    read -r <"$work/ready"
    ip link add near type veth peer name far netns "$far"
    ip address add 10.0.0.1/24 dev near
    ip link set near up
    nsenter --net --target "$far" sh -c 'ip address add 10.0.0.2/24 dev far && ip link set far up'
    for transport in zeromq nanomsg ofi; do
      nsenter --net --target "$far" shmctl run -- "$0" far "$transport" &
      shmctl run -- "$0" near "$transport"
      wait $!
      cmp "$work/sent" "$work/received"
      rm "$work/received"
    done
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
esac
