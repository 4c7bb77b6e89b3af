#!/usr/bin/env bash
# A simulated readout card feeds two consumers from a region. One is killed midway, and readout goes on.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"

start readout_consumer
start readout_consumer
victim=$!
start readout_card
await readout "^readout_consumer +$victim +[89] "
sleep 1 # to show some rates from before
echo
shmctl show readout | sed 's/^/    /'
echo
echo "kill -9 $victim, a consumer that holds blocks"
murder "$victim"
finish
