# Gives a worker a HADOOP_CONF_DIR of its own: the node's files, with the driver's settings added at their ends.
# The bootstrap reads this in its own shell. Needs bash and coreutils.
#
# The files are joined as text, since hdfs-native follows no includes.

raddle_site=$raddle_folder/.hadoop-conf
mkdir -- "$raddle_site" || return

IFS=: read -r -a raddle_sources <<<"${HADOOP_CONF_DIR:-${HADOOP_HOME:+$HADOOP_HOME/etc/hadoop}:/etc/hadoop/conf}"
for raddle_source in "${raddle_sources[@]}"; do
  # ln leaves a name that is taken, so the first folder wins, as on a class path.
  [[ $raddle_source == /* && -r $raddle_source ]] && ln -s -t "$raddle_site" -- "$raddle_source"/* 2>/dev/null
done
[[ -L $raddle_site/'*' ]] && rm -- "$raddle_site/*"
export HADOOP_CONF_DIR=$raddle_site

# Adds the properties $2 to the site file $1.
add_properties() {
  local LC_ALL=C raddle_text=
  [[ -r $raddle_site/$1 ]] && IFS= read -r -d '' raddle_text <"$raddle_site/$1"
  [[ $raddle_text =~ ^(.*)\</configuration[[:space:]]*\> ]] && raddle_text=${BASH_REMATCH[1]} || raddle_text='<configuration>'
  [[ ! -L $raddle_site/$1 ]] || rm -- "$raddle_site/$1" || return
  printf '%s\n%s</configuration>\n' "$raddle_text" "$2" >"$raddle_site/$1"
}
