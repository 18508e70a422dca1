# Runs one worker and supervises it. Needs bash 4.2, coreutils and /proc.
#
# usage: bash -p bootstrap.sh FOLDER [LIFELINE] <LAUNCH
#
# LAUNCH is what LaunchSpec.encode() writes, after any other bytes. FOLDER is made for the private files, and
# removed at the end. LIFELINE is a socket's descriptor, above 9. Its other end makes FOLDER, and then sends a line.
# It gets a byte once SIGTERM is safe to send, the worker dies when its other end closes, and it stays open until
# all the worker's processes are gone. The last that it gets is the exit status.
#
# SIGTERM is a notice, and goes on to the processes that catch it. SIGUSR1 is a request to stop: those processes get
# SIGTERM, and the worker ends as soon as they have. YARN cannot send SIGUSR1, so SIGTERM after SIGQUIT means the same.
#
# A worker with a private file .raddle-port ends with 98 if something else has that port: before it starts, or once it
# has failed.
#
# Our variables begin with raddle_, so that none of them overwrites one that the worker should inherit.
# A fork costs as much as a hundred builtins, and a program three times that, so a start has few of either.

# Bash can neither trap nor restore a signal that its parent ignored. Coreutils can, since 8.31.
if [[ -z ${raddle_signals_reset-} ]] && env --default-signal true 2>/dev/null; then
  exec env --default-signal raddle_signals_reset=1 "$BASH" -p "$0" "$@"
fi
unset raddle_signals_reset

raddle_folder=$1
raddle_lifeline=${2-}
raddle_listener= # The process that waits for the lifeline to close.
raddle_quit=
raddle_stopping=
raddle_port= # In hexadecimal, as /proc has it.
raddle_told=()   # By process id, the value of SECONDS when it was last sent SIGTERM.
raddle_saving=() # The ids of the processes that a stop waits for.
raddle_ancestors=() # From our parent up to init.
raddle_elders=()    # By ancestor, the children that it had before the worker began.
trap raddle_quit=1 QUIT

fail() {
  printf 'raddle: %s\n' "$1" >&2
  exit 127
}

# Sets raddle_stat to a process's fields after its name: 0 state, 1 parent, 3 session, 6 flags, 19 start time.
read_stat() {
  local raddle_line=
  IFS= read -r -d '' raddle_line <"/proc/$1/stat"
  raddle_line=${raddle_line#*) } # Much quicker than the longest match, which only an odd name needs.
  [[ $raddle_line != *') '* ]] || raddle_line=${raddle_line##*) }
  raddle_stat=($raddle_line)
  ((${#raddle_stat[@]} > 19))
}

has_our_folder() {
  local raddle_entry
  while IFS= read -r -d '' raddle_entry; do
    [[ $raddle_entry == "RADDLE_FILES=$raddle_folder" ]] && return 0
  done <"/proc/$1/environ"
  return 1
}

# Whether process $1 has signal number $3 in the mask $2 of its status.
has_signal() {
  local raddle_field raddle_mask
  while read -r raddle_field raddle_mask; do
    [[ $raddle_field == "$2:" ]] && ((16#${raddle_mask: -4} & 1 << ($3 - 1))) && return 0
  done <"/proc/$1/status"
  return 1
}

# Reads the process's raddle_stat too. A zombie with several threads (field 17) has only lost its first.
is_alive() { read_stat "$1" && [[ ${raddle_stat[0]} != Z || ${raddle_stat[17]} != 1 ]]; }

# Sets raddle_children to the ids in the list /proc/$1/children, oldest child first.
read_children() {
  raddle_children=
  read -r raddle_children <"/proc/$1/children"
}

# An orphan goes to the first thread of one of our ancestors. This notes who they are, unless /proc hides some or has no
# lists of children.
note_ancestors() {
  local raddle_pid=$PPID raddle_line
  while ((raddle_pid = raddle_pid ? raddle_pid : 1)); do # A parent outside our namespace shows as 0.
    raddle_ancestors+=($raddle_pid)
    { read -r "raddle_elders[$raddle_pid]" || :; } </proc/$raddle_pid/task/$raddle_pid/children || break
    ((raddle_pid != 1)) || return 0
    IFS= read -r -N 48 raddle_line </proc/$raddle_pid/stat || break # That is enough for the parent's id.
    raddle_line=${raddle_line##*) ? }
    raddle_pid=${raddle_line%% *}
  done
  raddle_ancestors=()
} 2>/dev/null

# Adds the descendants of process $1 to raddle_suspects, and the lists that showed them to raddle_lists.
suspect_descendants() {
  local raddle_thread raddle_pid raddle_children
  for raddle_thread in /proc/$1/task/*; do
    raddle_thread=${raddle_thread#/proc/}
    read_children "$raddle_thread"
    raddle_lists+=("$raddle_thread:$raddle_children")
    for raddle_pid in $raddle_children; do
      ((raddle_pid == BASHPID)) || { raddle_suspects[raddle_pid]=1 && suspect_descendants $raddle_pid; }
    done
  done
}

# The same for the children that ancestor $1 has gained, among raddle_children, with their descendants. Fails if its
# first thread is ending (flag 4), and so hands them to another.
suspect_orphans() {
  local raddle_pid raddle_left raddle_theirs raddle_all=($raddle_children)
  raddle_lists+=("$1/task/$1:$raddle_children")
  is_alive $1 && ((raddle_stat[19] <= raddle_born)) || return 0
  raddle_below=$1
  ((!(raddle_stat[6] & 4))) || return
  # No process can enter another's session, so what shares the ancestor's is not ours, unless we share it too.
  raddle_theirs=$((raddle_stat[3] == raddle_session ? -1 : raddle_stat[3]))
  for ((raddle_left = ${#raddle_all[@]}; raddle_left--; )); do
    raddle_pid=${raddle_all[raddle_left]}
    read_stat $raddle_pid || continue
    # A child joins at the list's end, so none before an elder is ours. The time shows that its id was not reused.
    if ((raddle_stat[19] < raddle_born)); then
      [[ " ${raddle_elders[$1]} " != *" $raddle_pid "* ]] || break
    elif ((raddle_pid != $$ && raddle_pid != BASHPID && raddle_stat[3] != raddle_theirs)); then
      raddle_suspects[raddle_pid]=1
      suspect_descendants $raddle_pid
    fi
  done
  return 0
}

# Sets raddle_suspects, by id, to processes among which are all that descend from the worker, or fails.
follow_family() {
  local raddle_each raddle_children raddle_below=$$
  raddle_suspects=() raddle_lists=()
  ((${#raddle_ancestors[@]})) || return
  suspect_descendants $$
  for raddle_each in "${raddle_ancestors[@]}"; do # Upwards, as orphans move.
    read_children $raddle_each/task/$raddle_each
    # As a rule it has the same children as before, and the last is one whose id is known not to have been reused.
    if [[ $raddle_children == "${raddle_elders[raddle_each]}" && " $raddle_children" == *" $raddle_below" ]]; then
      raddle_below=$raddle_each
    else
      suspect_orphans $raddle_each || return
    fi
  done
}

# A list of children that has changed may have been read with gaps, or lack the heir of a process that has just ended.
lists_are_unchanged() {
  local raddle_each raddle_children
  for raddle_each in "${raddle_lists[@]}"; do
    read_children "${raddle_each%%:*}"
    [[ $raddle_children == "${raddle_each#*:}" ]] || return
  done
}

# Sets raddle_found, by process id, to the worker's processes among raddle_suspects: those in our session, daemons
# that left it but still have our RADDLE_FILES, and the descendants of both.
pick_ours() {
  local raddle_pid raddle_parents=() raddle_known=-1
  raddle_found=()
  for raddle_pid in "${!raddle_suspects[@]}"; do
    ((raddle_pid != $$ && raddle_pid != BASHPID)) && is_alive "$raddle_pid" || continue
    ((raddle_stat[19] >= raddle_born)) || continue
    raddle_parents[raddle_pid]=${raddle_stat[1]}
    if ((raddle_stat[3] == $$)) || has_our_folder "$raddle_pid"; then raddle_found[raddle_pid]=1; fi
  done
  while ((raddle_known != ${#raddle_found[@]})); do
    raddle_known=${#raddle_found[@]}
    for raddle_pid in "${!raddle_parents[@]}"; do
      [[ ${raddle_found[raddle_parents[raddle_pid]]-} ]] && raddle_found[raddle_pid]=1
    done
  done
  return 0
}

# Sets raddle_found. It looks at all the node's processes only as a last resort.
find_processes() {
  local LC_ALL=C raddle_each raddle_suspects raddle_lists
  for raddle_each in 1 2 3 4; do follow_family && pick_ours && lists_are_unchanged && return; done
  for raddle_each in /proc/[0-9]*; do raddle_suspects[${raddle_each#/proc/}]=1; done
  pick_ours
} 2>/dev/null

# Whether a TCP socket has the worker's port, in a state that matches $1. The state 0A is listening.
port_is_taken() {
  local raddle_table
  [[ $raddle_port ]] || return
  for raddle_table in /proc/net/tcp /proc/net/tcp6; do
    [[ -r $raddle_table && $(<"$raddle_table") =~ :\ [0-9A-F]+:$raddle_port\ [0-9A-F:]+\ $1 ]] && return
  done
}

forward_term() {
  local raddle_pid
  # A JVM may start us with SIGQUIT blocked, which leaves it pending.
  if [[ $raddle_quit ]] || has_signal $$ ShdPnd 3; then
    trap '' TERM USR1 # The driver repeats a stop, in case one was lost.
    raddle_stopping=1
  fi
  find_processes
  for raddle_pid in "${!raddle_found[@]}"; do
    # A child of ours that has run no program yet (flag 64) can have no handler but our own.
    read_stat "$raddle_pid" && ((raddle_stat[1] != $$ || !(raddle_stat[6] & 64))) || continue
    has_signal "$raddle_pid" SigCgt 15 || continue
    if [[ $raddle_stopping ]]; then
      raddle_saving+=("$raddle_pid")
      # It may still be saving after a notice, and many programs take a second signal as an order to give up.
      [[ ${raddle_told[raddle_pid]-} ]] && ((SECONDS - raddle_told[raddle_pid] < 120)) && continue
    fi
    # One command both sends and notes it, because a stop's trap can run between any two.
    kill -TERM "$((raddle_told[raddle_pid] = SECONDS, raddle_pid))" || unset 'raddle_told[raddle_pid]'
  done
  [[ -z $raddle_stopping ]] || conclude
} 2>/dev/null

# Nothing is ever written to the leash, so this is a pause with no child for a signal to hit.
pause() { read -r -t 0.05 <>"/proc/$$/fd/$raddle_leash"; }

# Waits for the processes that are saving, has the watchdog kill what is left, and exits with the worker's status.
conclude() {
  local raddle_pid raddle_status
  trap '' TERM QUIT USR1 PIPE
  for raddle_pid in "${raddle_saving[@]}"; do
    while is_alive "$raddle_pid"; do pause; done
  done
  ((${#raddle_saving[@]} == 0)) || read -t 0 <&4 || pause # The keeper needs a moment to tell the status.
  # With no status, the worker is being stopped or the keeper was killed.
  read -t 0 <&4 && read -r raddle_status <&4 || raddle_status=$((raddle_stopping ? 143 : 137))
  # Handlers often exit with 0 halfway through their work, so that is not taken for success.
  ((raddle_status == 0 && ${#raddle_told[@]})) && raddle_status=143
  # With that gone, the watchdog usually finds nothing, and looks only once.
  [[ $raddle_listener ]] && read_stat "$raddle_listener" && ((raddle_stat[1] == $$)) &&
    kill -KILL "$raddle_listener" && wait "$raddle_listener"
  exec {raddle_leash}>&-
  wait "$raddle_watchdog_pid"
  ((raddle_status && !raddle_stopping && !${#raddle_told[@]})) && port_is_taken 0A && raddle_status=98
  [[ -z $raddle_lifeline ]] || printf %d "$raddle_status" >&3
  exit "$raddle_status"
}

# Waits for the end of its input, which comes however the bootstrap ends, then leaves nothing behind.
watchdog() {
  local raddle_before=
  read -r
  while find_processes; ((${#raddle_found[@]})); do
    # They may have ended just now and left children. If the same ones resist again, they are another user's.
    kill -KILL "${!raddle_found[@]}" || [[ ${!raddle_found[*]} != "$raddle_before" ]] || break
    raddle_before=${!raddle_found[*]}
    sleep 0.01
  done
  exec rm -rf -- "$raddle_folder"
} 2>/dev/null

# Reads a count, and that many fields into raddle_fields.
read_fields() {
  local raddle_left raddle_field
  raddle_fields=()
  IFS= read -r -d '' raddle_left || return
  ((raddle_left == 0)) || mapfile -d '' -t -n "$raddle_left" raddle_fields 2>/dev/null # Bash 4.4 brought -d.
  for ((raddle_left -= ${#raddle_fields[@]}; raddle_left > 0; raddle_left--)); do
    IFS= read -r -d '' raddle_field || return
    raddle_fields+=("$raddle_field")
  done
}

# Writes the private files that raddle_fields lists. One with no size is text, and comes as a field.
write_files() {
  local raddle_at raddle_text
  umask 077
  for ((raddle_at = 0; raddle_at < ${#raddle_fields[@]}; raddle_at += 3)); do
    if [[ ${raddle_fields[raddle_at + 2]} ]]; then
      head -c "${raddle_fields[raddle_at + 2]}"
    else
      IFS= read -r -d '' raddle_text && printf %s "$raddle_text"
    fi >"$raddle_folder/${raddle_fields[raddle_at]}" || return
  done
}

# Sets raddle_command, raddle_exported and raddle_shown, and writes the private files.
read_launch() {
  local LC_ALL=C raddle_field= raddle_at
  until [[ $raddle_field == raddle-launch-1 ]]; do IFS= read -r -d '' raddle_field || return; done
  read_fields && raddle_command=("${raddle_fields[@]}") || return
  read_fields && raddle_exported=("${raddle_fields[@]}") || return
  read_fields && raddle_shown=("${raddle_fields[@]}") || return
  read_fields || return
  if [[ $raddle_lifeline ]]; then read -r raddle_field <&3; else mkdir -m 700 -- "$raddle_folder"; fi || return
  ((${#raddle_fields[@]} == 0)) || (write_files) || return
  for ((raddle_at = 0; raddle_at < ${#raddle_fields[@]}; raddle_at += 3)); do
    raddle_field=${raddle_fields[raddle_at + 1]}
    [[ -z $raddle_field ]] || raddle_shown+=("$raddle_field=$raddle_folder/${raddle_fields[raddle_at]}")
  done
  read_fields # An empty list ends the launch, which shows that no file was cut short.
}

# Replaces this process with the worker.
become_worker() {
  local raddle_env raddle_prefix=()
  ! port_is_taken .. || exit 98
  hash env && raddle_env=${BASH_CMDS[env]}
  # Output goes to files, where Python would hold it back. The worker's own variables come next, and win.
  export PYTHONUNBUFFERED=${PYTHONUNBUFFERED-1}
  # `env` would take a program with = in its name for a variable.
  [[ ${raddle_command[0]} != *=* ]] || raddle_prefix=("$(type -P nice)" -n 0 --)
  # Unsetting a variable takes away what it means to bash.
  ((${#raddle_exported[@]} == 0)) || { unset -v "${raddle_exported[@]%%=*}" && export "${raddle_exported[@]}"; } ||
    fail "bash on this node cannot set the worker's variables"
  type -aP -- "${raddle_command[0]}" >/dev/null || # Without -a, any file would do.
    fail "cannot run ${raddle_command[0]}: no executable file has that name on this node"
  exec "$raddle_env" -- "RADDLE_FILES=$raddle_folder" "${raddle_shown[@]}" "${raddle_prefix[@]}" "${raddle_command[@]}"
}

# Runs raddle_command to its end, and returns its status.
run_command() {
  set -m
  become_worker 4>&- 2>&5 5>&- &
  set +m
  wait $!
}

# Runs the worker, and writes its status to descriptor 4. The bootstrap cannot do this itself: `wait` loses the
# status of a child that ends just as a trapped signal arrives.
# After a success each epilogue runs, as the worker did. If one fails, so has the worker.
keeper() {
  local raddle_epilogue raddle_status=0
  exec {raddle_leash}>&- 5>&2 2>/dev/null # Bash would announce on the worker's standard error how a job ended.
  run_command || raddle_status=$?
  for raddle_epilogue in "$raddle_folder"/.raddle-epilogue-*.sh; do
    ((raddle_status == 0)) && [[ -e $raddle_epilogue ]] || break
    raddle_command=("$BASH" --norc -p "$raddle_epilogue") raddle_port= # The worker may have left its port in use.
    run_command || raddle_status=$?
  done
  echo $raddle_status >&4
}

read_stat $$ || fail "the bootstrap needs /proc"
raddle_session=${raddle_stat[3]} raddle_born=${raddle_stat[19]}
note_ancestors
[[ -z $raddle_lifeline ]] || exec 3<&"$raddle_lifeline" {raddle_lifeline}<&-

# Each job gets a process group of its own, out of reach of the signals that YARN sends to ours.
set -m
trap '' HUP # The watchdog gets one if it is suspended when the bootstrap ends.
coproc raddle_watchdog { watchdog; }
raddle_watchdog_pid=$!
trap - HUP
raddle_leash=${raddle_watchdog[1]}
trap : TERM
read_launch || fail "the worker's command and files did not arrive whole"
exec </dev/null
[[ ! -e $raddle_folder/.raddle-port ]] || printf -v raddle_port %04X "$(<"$raddle_folder/.raddle-port")"
if [[ -e $raddle_folder/.raddle-prologue.sh ]]; then
  source "$raddle_folder/.raddle-prologue.sh" || fail "the worker's folder could not be prepared"
fi
if [[ $raddle_lifeline ]]; then
  { exec {raddle_leash}>&- && read -r <&3; kill -KILL $$; } 2>/dev/null &
  raddle_listener=$!
fi
exec 4<>"/proc/$$/fd/${raddle_watchdog[0]}" # A pipe that the watchdog has no use for.
trap forward_term TERM
trap 'raddle_quit=1; forward_term' USR1
keeper </dev/null 3<&- &
raddle_keeper=$!
set +m
exec 2>/dev/null
[[ -z $raddle_lifeline ]] || printf . >&3

while kill -0 "$raddle_keeper"; do wait "$raddle_keeper"; done
conclude
