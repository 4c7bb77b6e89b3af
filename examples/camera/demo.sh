#!/usr/bin/env bash
# A camera broadcasts to an archiver and a control consumer, which get every frame, and to a frozen monitor.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"

# shoot WIDTH HEIGHT FRAMES_PER_SECOND FRAMES
shoot() {
  camera_consumer monitor "$4" &
  local monitor=$!
  await camera '^frames +broadcast'
  kill -STOP "$monitor"
  start camera_consumer archiver "$4"
  start camera_consumer control "$4"
  start camera_producer "$@"
  pids+=("$monitor")
  for pid in "${pids[@]::3}"; do wait "$pid"; done
  echo "    The monitor was frozen throughout, and pins $(shmctl show camera | sed -n 's/^used *\(.*\) of .*/\1/p'). Thawed:"
  kill -CONT "$monitor"
  pids=("$monitor")
  finish
}

echo "200 x 200 pixels at 6,815 frames a second:"
shoot 200 200 6815 13630
echo "1680 x 1710 pixels at 710 MB/s:"
shoot 1680 1710 247.15 494
