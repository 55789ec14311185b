# shellcheck shell=bash
# Completion of verbsim for bash.
_verbsim() {
  local line=${COMP_LINE:0:COMP_POINT} word
  word=${line##* }
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete -- "$line" 2>/dev/null)
  # bash replaces only what follows the last colon or equals sign.
  COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
  [[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null || true
}
complete -o default -F _verbsim verbsim
