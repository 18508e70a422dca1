# Writes down which worker this container is. The bootstrap reads this in its own shell, and carries on if it fails.
#
# The line goes into the container's own logs, which are aggregated, and into the node's roster for the application.
# That lies on each disk, since the node serves the first copy that it finds.

sign_roster() {
  local raddle_logs raddle_each raddle_roster
  IFS=, read -r -a raddle_logs <<<"$LOG_DIRS"
  [[ ${raddle_logs[0]-} ]] || return 0
  echo "$CONTAINER_ID $1" >>"${raddle_logs[0]}/raddle-roster"
  for raddle_each in "${raddle_logs[@]%/*}"; do
    raddle_roster=$raddle_each/container_${raddle_each##*/application_}_00_000000
    [[ -d $raddle_roster ]] || mkdir -- "$raddle_roster"
    echo "$CONTAINER_ID $1" >>"$raddle_roster/raddle-roster"
  done
  return 0
} 2>/dev/null

