#compdef unwindfs

local -a common view cache search job query base mount names commands cache_commands
local quiet='[show no progress and no summary]' json='--json[print JSON]'
local force='--force[drop callchains that may not be made again]'
local recording=':recording:_files' recordings='*:recording:_files'
local symbols='--symbols=[bundle of a view from release 1]:bundle:_files'

common=(
  '--log-level=[least severe messages to log]:level:(debug info warning error)'
  '(- *)'{-h,--help}'[print the usage]'
  '(- *)'{-V,--version}'[print the version]'
)
view=(
  '--policy=[what a view may reveal]:policy:(standard anonymous)'
  '*--keep-payload=[keep the raw payload of this event]:event: '
)
cache=(
  '--cache=[index and cached views]:directory:_directories'
  '--cache-size=[cap on cached view files]:size: '
)
search=(
  $cache
  '*--symfs=[also look for binaries under this root]:directory:_directories'
  '*--buildid-dir=[also look for binaries in this build-id cache]:directory:_directories'
  '--debuginfod[also download binaries]'
)
job=(
  $view $search
  '--callchains=[part of each chain to keep]:part:(all user kernel)'
  '--names=[whether to write names, or add late ones]:mode:(on off add)'
  '--stitch=[continue cut stacks from other samples]:mode:(auto on off)'
  '--jobs=[conversions at once]:count: '
  '--threads=[threads in each conversion]:count: '
  '--job-memory=[limit on the heap of a conversion]:size: '
  '--job-timeout=[limit on the time of a conversion]:seconds: '
)
query=(
  $job $symbols {-q,--quiet}$quiet
  '--event=[only this event or metric]:event: '
  '--from=[only samples from this time on]:time: '
  '--to=[only samples before this time]:time: '
  '*--comm=[only threads whose name matches]:regular expression: '
  '*--pid=[only these processes]:pids: '
  '*--tid=[only these threads]:tids: '
  '*--host=[only hosts whose name matches]:regular expression: '
  '*--cgroup=[only cgroups whose path matches]:regular expression: '
  '*--focus=[only stacks with a function that matches]:regular expression: '
)
base=(
  '*--base=[show what changed since this input]:input:_files'
  '--base-from=[the start of the range of the base]:time: '
  '--base-to=[the end of the range of the base]:time: '
  '--shares[compare shares and not amounts]'
)
mount=(
  $job
  '--archive=[also write each profile there]:directory:_directories'
  '--show-archived[go on showing archived profiles whose recordings are gone]'
  '--keep-missing=[how long to keep the callchains of a recording that has left]:duration: '
  '--eager[convert each recording as soon as it is finished]'
  '--size=[what stat does on an unconverted view]:mode:(auto exact estimate)'
  '--allow_other[let root, owners and readers read views]'
  '--readers=[group that may read every view]:group:_groups'
)
commands=(
  'convert:write a view or an export without a mount'
  'top:list what is hot, or what changed'
  'explain:say how well a recording unwinds, and why chains stop'
  'perf:run perf with the names of a profile'
  'share:make one anonymous file to send'
  'audit:say what a perf.data still reveals'
  'record:run perf record, and write a profile'
  'status:show the views, jobs and failures of a mount'
  'warm:convert recordings into the cache now'
  'cache:inspect and maintain the index'
)
cache_commands=(
  'list:list the recordings in the index'
  'verify:check the cache, and set aside what is damaged'
  'prune:drop deleted recordings, and evict views'
  'forget:drop stored callchains'
)

local command
if (( CURRENT > 2 )) && [[ -n ${(M)commands:#${words[2]}:*} ]]; then
  command=$words[2]
  shift words
  (( CURRENT-- ))
  if [[ $command == cache ]] && (( CURRENT > 2 )); then
    command+=" $words[2]"
    shift words
    (( CURRENT-- ))
  fi
fi

local context state state_descr line
local -A opt_args val_args
case $command in
  convert)
    _arguments -S $common $query $base $recordings \
      {-o+,--output=}'[file to write]:output:_files' \
      '--format=[what to write]:format:(perf pprof cpu-pprof folded flamegraph html firefox rows script ctf symbols pack)'
    ;;
  top)
    _arguments -S $common $query $base $json $recordings \
      '--by=[what the rows are]:rows:(function line library comm pid host cgroup recording time)' \
      '--callers=[a row for each caller of this function]:function: ' \
      '--callees=[a row for each function that this one calls]:function: ' \
      '--source[show the text of each line]' \
      '--step=[the length of a row by time]:duration: ' \
      '--sort=[the order of the rows]:figure:(self total)' \
      {-n+,--rows=}'[show only so many rows]:rows: '
    ;;
  perf) _arguments -S $common $query '*:perf argument:_files' ;;
  share) _arguments -S $common $query $recordings {-o+,--output=}'[file to write]:output:_files' ;;
  explain) _arguments -S $common $job {-q,--quiet}$quiet $symbols $json $recording ;;
  audit) _arguments -S $common $view $symbols $json $recording ;;
  record)
    _arguments -S $common ${job:#--cache*} {-q,--quiet}$quiet \
      {-o+,--output=}'[file to write]:output:_files' \
      '--wall[also record where threads wait]' '--raw[write the recording itself]' \
      '--every=[write a window of that length after another]:duration: ' \
      '--keep=[delete older windows]:duration: ' '--keep-size=[cap on all windows]:size: ' \
      '*::command:_normal'
    ;;
  status) _arguments -S $common $json ':mountpoint:_directories' ;;
  warm) _arguments -S $common $job {-q,--quiet}$quiet $recordings ;;
  cache) _describe command cache_commands ;;
  'cache list') _arguments -S $common $cache $json ;;
  'cache verify') _arguments -S $common $cache ;;
  'cache prune') _arguments -S $common $cache $force ;;
  'cache forget') _arguments -S $common $search $force $recordings ;;
  '')
    _arguments -S $common $mount {-f,--foreground}'[stay in the foreground]' \
      '*-o+[mount options]:option:->options' ':source:->first' ':mountpoint:_directories' && return
    case $state in
      first)
        (( CURRENT == 2 )) && _describe command commands
        _directories
        ;;
      options)
        # "--name=[...]" becomes "name[...]".
        names=("${(@)${(@)mount/--/}/=\[/[}")
        _values -s , option $names
        ;;
    esac
    ;;
esac
