# Copies a successful worker's standard output, which is a file on its node, into the attempt's folder.
# It follows lines that set $name, and $raddle_python to the worker's likely interpreter.
# A node that has no client for HDFS leaves the copying to the driver.

log=/proc/$$/fd/9
exec 9>&1 >&2

if [[ $RADDLE_OUTPUT != hdfs://* ]]; then
  if [[ ! -d $RADDLE_OUTPUT ]]; then
    echo "raddle: there is no $RADDLE_OUTPUT: the job is over, or this node cannot see that folder"
    exit 1
  fi
  [[ -d $RADDLE_OUTPUT/${name%/*} ]] || command -p mkdir -- "$RADDLE_OUTPUT/${name%/*}" || exit
  command -p cat <"$log" >"$RADDLE_OUTPUT/$name"
  exit
fi

[[ ! -f $RADDLE_FILES/.raddle-entered.sh ]] || source "$RADDLE_FILES/.raddle-entered.sh" # As environment= left it.

# This needs only hdfs-native, and not raddle. The status 3 says that the copy was tried and failed.
said=$(PEX_INTERPRETER=1 "$raddle_python" -c '
import os, shutil, sys, hdfs_native
try:
    authority, _, root = os.environ["RADDLE_OUTPUT"][len("hdfs://"):].partition("/")
    client, path = hdfs_native.Client("hdfs://" + authority), "/%s/%s" % (root, sys.argv[1])
    mode = client.get_file_info("/" + root).permission
    client.mkdirs(os.path.dirname(path), mode, False)
    options = hdfs_native.WriteOptions(permission=mode & 0o666, overwrite=True, create_parent=False)
    writer = client.create(path, options)
    shutil.copyfileobj(sys.stdin.buffer, writer, 2**20)
    writer.close()
except Exception as error:
    print(error)
    sys.exit(3)' "$name" <"$log" 2>/dev/null)
case $? in
  0) exit ;;
  3 | 13[0-9] | 14[0-3])
    echo "raddle: cannot keep the standard output in $RADDLE_OUTPUT: $said"
    exit 1
    ;;
esac

for hdfs in "$(type -P hdfs)" "${HADOOP_HDFS_HOME:+$HADOOP_HDFS_HOME/bin/hdfs}"; do
  [[ -x $hdfs ]] || continue
  # It writes under another name first. So after a failure there is no file, and the driver copies it.
  "$hdfs" dfs -mkdir "$RADDLE_OUTPUT/${name%/*}" 2>/dev/null
  "$hdfs" dfs -put - "$RADDLE_OUTPUT/$name" <"$log"
  break
done
exit 0
