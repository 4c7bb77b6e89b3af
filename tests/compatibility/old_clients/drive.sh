# shellcheck shell=bash disable=SC2034,SC2154 # it shares variables with old_clients.sh and scenarios.sh
# Runs one scenario against today's daemon, and drives its clients, which are tests/programs/actor.cpp of one
# release or another. A release is given as the folder that has its bin/ and lib/.

patience=60 # seconds

# play SCENARIO FIRST SECOND LINK: it has a daemon of its own and the session "s", whose accounts must be at
# zero afterwards. Call it in a subshell.
play() {
  declare -gA pids=() inputs=() outputs=()
  first=$2 second=$3 link=$4
  folder=$(mktemp -d "$work/XXXXXX")
  trap end_processes EXIT
  export SHMBROKER_SOCKET=$folder/control
  # The keeper stands in for systemd, so that the daemon can restart.
  launch keeper "$build/bin/keeper" "$folder/notify" "$build/bin/shmbrokerd" --socket "$SHMBROKER_SOCKET"
  daemon=$(hear keeper)
  ctl "$old" create s --size 64MiB
  "$1"
  session_has used_bytes 0
  session_has live_messages 0
}

end_processes() {
  local name
  for name in "${!pids[@]}"; do
    kill "${pids[$name]}" 2>/dev/null || true
  done
  wait
}

# launch NAME COMMAND...: starts it with named pipes as its input and output.
launch() {
  local name=$1 input output
  mkfifo "$folder/$name.in" "$folder/$name.out"
  "${@:2}" <"$folder/$name.in" >"$folder/$name.out" &
  pids[$name]=$!
  exec {input}>"$folder/$name.in" {output}<"$folder/$name.out"
  inputs[$name]=$input
  outputs[$name]=$output
}

# uses_own_library RELEASE PATH...: fails unless the paths name that release's libshmbroker and no other. Every
# release's library has the same name, so a mix-up would let today's library pass in place of the old one.
uses_own_library() {
  local path
  (($# > 1)) || fail "a program of $1 has no libshmbroker"
  for path in "${@:2}"; do
    [[ $path -ef $1/lib/libshmbroker.so ]] || fail "a program of $1 uses $path"
  done
}

# client NAME RELEASE COMMAND...: starts an actor that joins the session and then does the commands.
client() {
  local libraries
  launch "$1" "$2/bin/actor"
  tell "$1" "open name=$1"
  mapfile -t libraries < <(grep -o '/.*/libshmbroker\.so.*' "/proc/${pids[$1]}/maps")
  uses_own_library "$2" "${libraries[@]}"
  tell "$1" "${@:3}"
}

# ctl RELEASE ARGUMENT...
ctl() { timeout "$patience" "$1/bin/shmctl" "${@:2}"; }

# start NAME COMMAND: does not wait for the reply.
start() { echo "$2" >&"${inputs[$1]}"; }

# hear NAME: prints its next line.
hear() {
  local line
  read -r -t "$patience" -u "${outputs[$1]}" line || fail "$1 has ended or hangs"
  echo "$line"
}

# replied NAME PATTERN: its next line must match.
replied() {
  local line
  line=$(hear "$1")
  # shellcheck disable=SC2053 # it is a pattern
  [[ $line == $2 ]] || fail "$1 replied \"$line\" in place of \"$2\""
}

# answers NAME COMMAND PATTERN
answers() {
  start "$1" "$2"
  replied "$1" "$3"
}

# tell NAME COMMAND...: each must succeed.
tell() {
  local command
  for command in "${@:2}"; do answers "$1" "$command" ok; done
}

kill_client() {
  kill -KILL "${pids[$1]}"
  wait "${pids[$1]}" 2>/dev/null || true
  unset "pids[$1]"
}

# restart_daemon SIGNAL: returns when the next daemon is ready.
restart_daemon() {
  kill "-$1" "$daemon"
  daemon=$(hear keeper)
}

# prints FIELD VALUE ARGUMENT...: the old shmctl and today's both print that field as JSON. The daemon answers
# them only after it has cleaned up for every client that is dead.
prints() {
  local release json
  for release in "$old" "$build"; do
    json=$(ctl "$release" "${@:3}" --json | tr -d ' \n')
    [[ $json == *\""$1\":$2"[,\}]* ]] || fail "shmctl $3 of $release lacks \"$1\": $2 in $json"
  done
}

# session_has FIELD VALUE: for the session's own fields, which are all that `list` prints.
session_has() { prints "$1" "$2" list; }

# shows FIELD VALUE: for a field of any client, channel or region.
shows() { prints "$1" "$2" show s; }
