# Lists the files that a successful worker has left in its working folder on YARN, in a log beside its standard output.
# It follows a line that sets $name. What the node and raddle put there is a link, is hidden, or is named below.

shopt -s nullglob
log=$(command -p readlink "/proc/$$/fd/1") && [[ -f $log ]] || exit 0
for entry in *; do
  case $entry in
    tmp | container_tokens | launch_container.sh | default_container_executor*.sh | environment | __pycache__) ;;
    *)
      inside=("$entry"/*)
      [[ ! -L $entry && (-f $entry || ${#inside[@]} -gt 0) ]] && printf '%s\0' "$entry"
      ;;
  esac
done >"${log%/*}/$name"
exit 0
