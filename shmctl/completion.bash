# shellcheck shell=bash
# Completion for shmctl and shmbrokerd. Commands, options and the kinds of their values come from --help.

# Offers those lines of its input that begin with the word $1. Other users choose some of them, so none is
# expanded, and each is quoted.
_shmbroker_offer() {
  local candidate quoted
  while IFS= read -r candidate; do
    printf -v quoted %q "$candidate"
    if [[ $1 == [\"\']* ]]; then
      [[ $candidate == "${1:1}"* && $candidate != *[\"\'\\\$\`!]* ]] && COMPREPLY+=("$candidate")
    elif [[ $quoted == "$1"* ]]; then
      COMPREPLY+=("$quoted")
    fi
  done
}

_shmbroker_names_in_json() { sed -n 's/^ *"name": "\(.*\)",$/\1/p' | sed 's/\\\(["\\]\)/\1/g'; }

# _shmbroker_value PROGRAM KIND WORD SESSION
_shmbroker_value() {
  case $2 in
    FILE | PATH)
      compopt -o filenames 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -f -- "$3")
      ;;
    USER | USERS) _shmbroker_offer "$3" < <(compgen -u) ;;
    GROUP) _shmbroker_offer "$3" < <(compgen -g) ;;
    SESSION) _shmbroker_offer "$3" < <("$1" list --json 2>/dev/null | _shmbroker_names_in_json) ;;
    CHANNEL)
      _shmbroker_offer "$3" < <("$1" show --json -- "$4" 2>/dev/null | sed -n '/^  "channels": \[$/,/^  \]/p' |
        _shmbroker_names_in_json)
      ;;
    *\{*\}*)
      local choices=${2#*\{}
      _shmbroker_offer "$3" < <(tr , '\n' <<<"${choices%%\}*}")
      ;;
  esac
}

# The kind of value that the option $2 takes, by the help $1. Nothing for a flag.
_shmbroker_kind() {
  [[ $2 =~ ^--[a-z-]+$ ]] && sed -En "s/^ +(-.,)? *$2(\{[^ ]*\})? ([A-Z{][^ ]*).*/\3/p" <<<"$1"
}

_shmbroker() {
  local program=${1/#\~\//$HOME/} word=${COMP_WORDS[COMP_CWORD]} command=() help
  COMPREPLY=()
  if [[ ${program##*/} == shmctl ]] && ((COMP_CWORD > 1)); then command=("${COMP_WORDS[1]}"); fi
  help=$("$program" "${command[@]}" --help 2>/dev/null) || return 0

  # Bash makes three words of --option=value.
  local i kind='' given=()
  for ((i = 1 + ${#command[@]}; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      =) ;;
      -*) kind=$(_shmbroker_kind "$help" "${COMP_WORDS[i]}") ;;
      *)
        [[ $kind ]] || given+=("${COMP_WORDS[i]}")
        kind=
        ;;
    esac
  done
  [[ $word == = ]] && word=

  if [[ ${command[*]} == run ]] && ((${#given[@]})); then
    _shmbroker_value "$program" FILE "$word"
  elif [[ $kind ]]; then
    _shmbroker_value "$program" "$kind" "$word"
  elif [[ $word == -* || ${program##*/} != shmctl ]]; then
    _shmbroker_offer "$word" < <(sed -En 's/^ {2,10}(-.,)? *(--[a-z-]+).*/\2/p' <<<"$help")
  elif ((${#command[@]} == 0)); then
    _shmbroker_offer "$word" < <(sed -En '/^subcommands:/I,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")
  elif [[ ${command[*]} == run ]]; then
    _shmbroker_offer "$word" < <(compgen -c -- "$word" | sort -u)
  else
    local kinds session
    read -ra kinds < <(sed -n 's/.* \[OPTIONS\]//p' <<<"$help" | tr -d '[]')
    # shellcheck disable=SC2162 # to remove the backslashes that quote it
    IFS= read session <<<"${given[0]-}"
    _shmbroker_value "$program" "${kinds[${#given[@]}]-}" "$word" "$session"
  fi
  return 0
}

complete -F _shmbroker shmctl shmbrokerd
