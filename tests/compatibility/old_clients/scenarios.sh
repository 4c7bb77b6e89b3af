# shellcheck shell=bash disable=SC2154 # $first, $second, $link, $folder and $build come from the scripts that source this
# What clients of two releases must be able to do together. Messages go from the release $first to the release
# $second, on a link of the kind $link. The actors number their messages from 0, and check every byte.

# shellcheck disable=SC2034 # for old_clients.sh
scenarios=(
  a_queue_delivers_in_order_and_ends
  every_handle_can_come_in_a_frame
  receivers_of_both_releases_share_a_queue
  a_broadcast_reaches_every_receiver
  a_request_gets_its_reply_or_learns_of_a_death
  a_shared_buffer_returns_with_its_last_reference
  a_multipart_message_can_be_split_and_joined_again
  the_blocks_of_a_region_return_to_their_creator
  what_a_killed_sender_sent_is_delivered
  what_a_killed_receiver_held_is_counted_as_lost
  what_a_killed_receiver_held_is_redelivered
  a_stream_goes_on_through_restarts_of_the_daemon
  marks_and_taps_leave_an_old_receiver_its_messages
  what_an_old_sender_cannot_serve_is_refused
  shmctl_copies_a_file
  shmctl_shows_who_holds_what
)

# A zeromq link carries messages through shared memory until its socket is connected, so this streams until a
# handle has come by the socket.
stream_until_framed() {
  local deadline=$((SECONDS + patience)) framed=0
  while [[ $framed == 0 ]]; do
    ((SECONDS < deadline)) || fail "no handle came by ZeroMQ"
    tell producer "send count=10"
    tell consumer "expect count=10"
    start consumer framed
    framed=$(hear consumer)
  done
}

a_queue_delivers_in_order_and_ends() {
  client producer "$first" "sender link=$link capacity=64"
  client consumer "$second" receiver
  for size in 8 4KiB 1MiB; do
    start producer "send count=200 size=$size"
    tell consumer "expect count=200"
    replied producer ok
  done
  tell producer close
  answers consumer next "end_of_stream*"
}

# The first release knows no other way, and its actor ignores the option.
every_handle_can_come_in_a_frame() {
  client producer "$first" "sender link=$link"
  client consumer "$second" "receiver framing"
  [[ $link == ring ]] || stream_until_framed
  tell producer "send count=200"
  tell consumer "expect count=200"
}

# Today's balance with each other. The other neither loses its third to them nor takes any of theirs.
receivers_of_both_releases_share_a_queue() {
  client producer "$first" "sender link=$link"
  client apart "$second" "receiver balance=false"
  client busy "$build" receiver
  client idle "$build" receiver
  start idle "take count=20"
  tell producer "send count=30"
  replied idle ok
  tell producer close
  tell apart "take count=10"
  for name in apart busy idle; do
    answers "$name" next "end_of_stream*"
    tell "$name" release
  done
}

a_broadcast_reaches_every_receiver() {
  client producer "$first" "sender pattern=broadcast link=$link"
  client consumer "$second" receiver
  client neighbour "$first" receiver
  client monitor "$second" "receiver backlog=1"
  tell producer "send count=100"
  tell consumer "expect count=100"
  tell neighbour "expect count=100"
  answers monitor next 99
  answers monitor missed 99
}

a_request_gets_its_reply_or_learns_of_a_death() {
  client requester "$first" "sender pattern=request link=$link"
  client worker "$second" receiver
  start requester "request count=200"
  tell worker "serve count=200"
  replied requester ok
  start requester request
  tell worker take
  kill_client worker
  replied requester "peer_lost*"
}

a_shared_buffer_returns_with_its_last_reference() {
  client producer "$first" "sender link=$link" "allocate size=1KiB" "share count=2" pass
  client keeps "$second" receiver take share
  tell keeps close
  client dies "$first" receiver "take count=2" share
  session_has live_messages 5
  session_has used_bytes 1024
  kill_client dies
  session_has live_messages 2
  session_has used_bytes 1024
  tell keeps check release
}

a_multipart_message_can_be_split_and_joined_again() {
  client producer "$first" "sender link=$link" "receiver channel=back link=$link" "frames parts=4"
  client stage "$second" receiver "sender channel=back" take split check
  shows held_messages 4
  tell stage join pass
  tell producer take split check
  shows held_messages 4
  session_has used_bytes 256
  tell producer release
}

the_blocks_of_a_region_return_to_their_creator() {
  client producer "$first" "sender link=$link" "region size=4KiB name=card" "block count=4" pass
  client consumer "$second" receiver
  shows name '"card"'
  shows buffers 4
  tell consumer "expect count=3" take check
  tell producer poll
  kill_client consumer
  tell producer poll
}

what_a_killed_sender_sent_is_delivered() {
  client producer "$first" "sender link=$link" "send count=5" "allocate count=3"
  client consumer "$second" receiver
  kill_client producer
  tell consumer "expect count=5"
  answers consumer next "peer_lost*"
  session_has lost_messages 0
}

what_a_killed_receiver_held_is_counted_as_lost() {
  client producer "$first" "sender link=$link" "send count=5"
  client consumer "$second" receiver "take count=2"
  kill_client consumer
  session_has lost_messages 2
  client heir "$first" receiver
  for number in 2 3 4; do answers heir next "$number"; done
}

what_a_killed_receiver_held_is_redelivered() {
  client producer "$first" "sender link=$link redeliver=2" "send count=3" close
  client consumer "$second" receiver "take count=3"
  kill_client consumer
  client heir "$first" receiver "take count=3" check
  kill_client heir
  client last "$second" receiver "expect count=3"
  shows redelivered_messages 6
  session_has lost_messages 0
  answers last next "end_of_stream*"
}

# The queue is short, so the producer is in the middle of its stream at every restart.
a_stream_goes_on_through_restarts_of_the_daemon() {
  client producer "$first" "sender link=$link capacity=64"
  client consumer "$second" receiver
  start producer "send count=4000"
  for signal in KILL TERM KILL TERM; do
    start consumer "expect count=900"
    restart_daemon "$signal"
    replied consumer ok
  done
  tell consumer "expect count=400"
  replied producer ok
  # To open a channel, each client has to find the new daemon.
  tell producer "sender channel=later link=$link" send
  tell consumer "receiver channel=later" expect
  session_has lost_messages 0
}

marks_and_taps_leave_an_old_receiver_its_messages() {
  client producer "$build" "sender link=$link"
  client consumer "$second" receiver
  client onlooker "$build" "receiver tap=lossless"
  tell producer "send count=3" "mark number=1" "send count=3" "mark number=2" send close
  tell consumer "expect count=7"
  tell onlooker "expect count=7"
  answers consumer next "end_of_stream*"
}

what_an_old_sender_cannot_serve_is_refused() {
  client producer "$build" "sender link=$link"
  client onlooker "$build" "receiver tap=lossy"
  client elder "$old" sender send
  answers producer mark "version_mismatch*cannot set marks*"
  answers onlooker next "version_mismatch*shows this tap nothing*"
  answers onlooker "receiver tap=lossy" "version_mismatch*"
  client consumer "$second" receiver expect
  tell producer "sender channel=kept pattern=broadcast retain=1"
  answers elder "sender channel=kept" "version_mismatch*cannot retain*"
}

shmctl_copies_a_file() {
  head -c 3000000 /dev/urandom >"$folder/original"
  launch copier timeout "$patience" "$second/bin/shmctl" recv s c "$folder/copy" --link "$link"
  ctl "$first" send s c "$folder/original" --chunk 64KiB --link "$link"
  wait "${pids[copier]}"
  unset "pids[copier]"
  cmp "$folder/original" "$folder/copy"
}

shmctl_shows_who_holds_what() {
  local release libraries
  for release in "$old" "$build"; do
    mapfile -t libraries < <(ldd "$release/bin/shmctl" | sed -n 's/.*libshmbroker\.so.* => \(.*\) (0x.*/\1/p')
    uses_own_library "$release" "${libraries[@]}"
  done
  client producer "$first" "sender channel=frames link=$link" "send count=5 size=1000"
  client consumer "$second" "receiver channel=frames" "take count=2"
  session_has name '"s"'
  session_has client_count 2
  shows link "\"$link\""
  shows pid "${pids[consumer]}"
  shows held_bytes 2000
  shows queued_bytes 3000
  shows sent_messages 5
  shows received_messages 2
  [[ $(ctl "$old" show s) == *consumer*frames* ]] || fail "the old shmctl shows: $(ctl "$old" show s)"
  [[ $(ctl "$old" list) == *"64 MiB"* ]] || fail "the old shmctl lists: $(ctl "$old" list)"
  tell consumer "take count=3" release
}
