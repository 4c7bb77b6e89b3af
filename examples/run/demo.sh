#!/usr/bin/env bash
# Three runs of data taking. In each, one worker is killed and two are added. Then the books must balance.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
runs=3 events=2000 gain=5

shmctl create daq --size 256M
run_calibrate $gain
start run_monitor
start run_writer "$work" $runs
workers=()
hire() { start run_worker && workers+=($!); }
hire && hire
await daq '^events +queue +[a-z]+ +0 +3 ' # the workers and the monitor
start run_builder
start run_readout 1 $runs
start run_readout 2 $runs

for ((run = 1; run <= runs; run++)); do
  until (($(shmctl show daq --json | sed -n '/"name": "events"/,/}/p' | number sent_messages) > (run - 1) * events + 300)) ||
    [[ -e $work/run-$run.txt ]]; do sleep 0.02; done
  echo "kill -9 ${workers[0]}, a worker, in run $run"
  murder "${workers[0]}"
  workers=("${workers[@]:1}")
  hire && hire
done
await daq "^energies .* $runs +- +-$" # its last mark
echo
shmctl show daq | sed -n '/ SENT /,/^WAITING/{/^WAITING/!s/^/    /p}'
for pid in "${workers[@]}"; do murder "$pid"; done
finish

for ((run = 1; run <= runs; run++)); do
  awk -v run=$run -v events=$events -v gain=$gain \
    'BEGIN { for (event = 0; event < events; event++) print run, event, gain * (2 * (event % 100) + 3) }' |
    cmp - "$work/run-$run.txt"
done
shmctl purge daq --retained calibration
(($(shmctl show daq --json | number lost_messages) == 0))
await daq '^used +0 B'
echo "The books balance: each of $runs files has its $events events once, in order and calibrated."
