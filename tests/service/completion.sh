#!/usr/bin/env bash
# shellcheck disable=SC2016 # names that must stay text
if [[ ! -v SHMBROKER_TEST_SOCKET ]]; then
  exec "$1/bin/shmctl" run -- bash -c 'SHMBROKER_TEST_SOCKET=$SHMBROKER_SOCKET exec "$@"' - "$0" "$@"
fi
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=shmctl/completion.bash
source "$root/shmctl/completion.bash"
cd "$work"

# offers EXPECTED WORD...: the last word is being completed.
offers() {
  COMP_WORDS=("${@:2}")
  COMP_CWORD=$(($# - 2))
  _shmbroker "$2" || fail "completion fails for: ${*:2}"
  [[ ${COMPREPLY[*]} == "$1" ]] || fail "for \"${*:2}\" it offers \"${COMPREPLY[*]}\", not \"$1\""
}

offers 'doctor' shmctl doc
offers 'send sampler sink show' shmctl s
offers '--channel-config --chunk' shmctl send --c
offers '--config --config-optional' shmbrokerd --con
offers 'zeromq ring' shmctl recv s c --link ''
offers 'ring' shmctl recv --link = r
offers 'root' shmctl show --owner roo
touch data.bin
offers 'data.bin' shmctl send --chunk 1M s c da
offers 'data.bin' shmbrokerd --config da
offers 'shmbrokerd' shmctl run -- shmbrokerd
offers '' shmctl nonsense x

shmctl create 'daq one'
shmctl create '$(touch planted) "x"'
offers 'daq\ one' shmctl show --json d
offers '\$\(touch\ planted\)\ \"x\" daq\ one' shmctl top --interval 2 ''
shmctl create s
printf 'open session=s\nsender channel=frames\nsend\n' | actor >/dev/null
offers 'frames' shmctl recv s f
[[ ! -e planted ]] || fail "a session's name was run as a command"
