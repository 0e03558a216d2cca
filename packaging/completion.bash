# shellcheck shell=bash
# Bash completion for unwindfs(1). It works with or without the bash-completion package.

# The long options of a command, with "=" after those that take a value.
_unwindfs_options() {
  local view='policy= keep-payload=' cache='cache= cache-size='
  local search="$cache symfs= buildid-dir= debuginfod"
  local job="$view $search callchains= names= stitch= jobs= threads= job-memory= job-timeout="
  local query="$job quiet symbols= event= from= to= comm= pid= tid= host= cgroup= focus="
  case $1 in
    convert) echo "$query base= base-from= base-to= shares output= format=" ;;
    top) echo "$query base= base-from= base-to= shares by= callers= callees= source step= sort= rows= json" ;;
    perf) echo "$query" ;;
    share) echo "$query output=" ;;
    explain) echo "$job quiet symbols= json" ;;
    audit) echo "$view symbols= json" ;;
    record) echo "${job/"$cache"/} quiet output= wall raw every= keep= keep-size=" ;;
    status) echo json ;;
    warm) echo "$job quiet" ;;
    'cache list') echo "$cache json" ;;
    'cache verify') echo "$cache" ;;
    'cache prune') echo "$cache force" ;;
    'cache forget') echo "$search force" ;;
    *) echo "$job archive= show-archived keep-missing= eager size= allow_other readers= foreground" ;;
  esac
  echo log-level= help version
}

# _unwindfs_values OPTION TYPED
_unwindfs_values() {
  case $1 in
    policy) compgen -W 'standard anonymous' -- "$2" ;;
    callchains) compgen -W 'all user kernel' -- "$2" ;;
    names) compgen -W 'on off add' -- "$2" ;;
    stitch) compgen -W 'auto on off' -- "$2" ;;
    size) compgen -W 'auto exact estimate' -- "$2" ;;
    format) compgen -W 'perf pprof cpu-pprof folded flamegraph html firefox rows script ctf symbols pack' -- "$2" ;;
    by) compgen -W 'function line library comm pid host cgroup recording time' -- "$2" ;;
    sort) compgen -W 'self total' -- "$2" ;;
    log-level) compgen -W 'debug info warning error' -- "$2" ;;
    readers) compgen -g -- "$2" ;;
    cache | archive | symfs | buildid-dir) compgen -d -- "$2" ;;
    output | symbols | base) compgen -f -- "$2" ;;
  esac
}

# _unwindfs_candidates COMMAND PREVIOUS_WORD TYPED
_unwindfs_candidates() {
  local command=$1 previous=$2 typed=$3 options item
  options=" $(_unwindfs_options "$command" | tr '\n' ' ')"
  [[ $command =~ ^(convert|share|record)$ && $previous == -o ]] && previous=--output
  item=$typed
  [[ $previous == -o ]] && item=${typed##*,}

  if [[ $item == *=* && ($previous == -o || $item == --*) ]]; then
    item=${item#--}
    _unwindfs_values "${item%%=*}" "${item#*=}"
  elif [[ $previous == -o ]]; then
    # Readline replaces only what follows the last "=".
    local kept=${typed%"$item"}
    compgen -P "${kept##*=}" -W "$options" -- "$item"
  elif [[ $previous == --* && $options == *" ${previous#--}= "* ]]; then
    _unwindfs_values "${previous#--}" "$typed"
  elif [[ $typed == -* ]]; then
    compgen -W "$(compgen -P -- -W "$options")" -- "$typed"
  else
    case $command in
      first) compgen -d -W 'convert top explain perf share audit record status warm cache' -- "$typed" ;;
      cache) compgen -W 'list verify prune forget' -- "$typed" ;;
      record) compgen -c -- "$typed" ;;
      mount | status) compgen -d -- "$typed" ;;
      convert | top | explain | perf | share | audit | warm | 'cache forget') compgen -f -- "$typed" ;;
    esac
  fi
}

_unwindfs() {
  # COMP_WORDS is split at "=", so the line is split anew.
  local line=${COMP_LINE:0:COMP_POINT} words command=mount
  # shellcheck disable=SC2162 # A backslash quotes a space in a file name.
  read -a words <<<"$line"
  [[ $line == *[!\\]' ' ]] && words+=('')
  if ((${#words[@]} == 2)); then
    command=first
  elif [[ ${words[1]} == cache ]]; then
    command=cache
    ((${#words[@]} > 3)) && command+=" ${words[2]}"
  elif [[ ${words[1]} =~ ^(convert|top|explain|perf|share|audit|record|status|warm)$ ]]; then
    command=${words[1]}
  fi
  mapfile -t COMPREPLY < <(_unwindfs_candidates "$command" "${words[-2]}" "${words[-1]}")

  if [[ ${COMPREPLY[0]:-} == *= || ($command == mount && ${words[-2]} == -o) ]]; then
    compopt -o nospace 2>/dev/null
  fi
  # Quotes names, and marks directories.
  if [[ -e ${COMPREPLY[0]:-} || ${COMPREPLY[0]:-} == '~'* ]]; then
    compopt -o filenames 2>/dev/null
  fi
  return 0
}

complete -F _unwindfs unwindfs
