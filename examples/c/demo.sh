#!/usr/bin/env bash
# Two programs in C pass two runs of frames.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"

start c_frames send
c_frames receive | tee "$work/seen"
finish
[[ $(<"$work/seen") == $'run 1 has 100 good frames\nrun 2 has 100 good frames\nend_of_stream' ]]
