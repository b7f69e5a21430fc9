#!/bin/sh
# lay.sh DIGEST COMMAND...: lays the run's source over the working directory, and becomes the command.
# lay.sh rounds COMMAND...: for a worker that --watch keeps. Each round brings changes on standard input, and runs the
# command anew.
# Every variable has a prefix, since the command would see a change to one that the container exports.
# shellcheck disable=SC2317 # Functions are called by name.

# observe/pod.rs knows how the message begins.
refuse() {
  echo "--source cannot be laid over $PWD: $1" >/dev/termination-log
  exit 78
}

need() {
  for tj_tool; do
    command -v "$tj_tool" >/dev/null || refuse "the image has no $tj_tool"
  done
}

stored() {
  cat /testjobs-source/[0-9]*
}

received() {
  printf '%s\n' "$tj_archive" | base64 -d
}

# lay FUNCTION: the function prints the archive.
lay() {
  [ -w . ] || refuse "the container's user cannot write there. Choose another --workdir, or --run-as-user"
  tj_said=$(
    exec 2>&1
    "$1" | gzip -dc | tar -xOf - .testjobs-removed | while IFS='' read -r tj_path; do
      [ -d "$tj_path" ] && [ ! -L "$tj_path" ] || rm -f -- "$tj_path" || exit
      rmdir -p -- "${tj_path%/*}" 2>/dev/null || :
    done && "$1" | gzip -dc | tar -xmof - && rm .testjobs-removed
  ) || refuse "$(printf %.500s "$tj_said")"
}

tj_digest=$1
shift
need gzip tar rm
if [ "$tj_digest" != rounds ]; then
  need cat sha256sum
  case $(stored | sha256sum) in "$tj_digest "*) ;; *) refuse 'its content is not what its digest says' ;; esac
  lay stored
  exec "$@"
fi

need base64
trap 'exit 143' TERM
exec 5<&0
while read -r tj_order tj_token _; do
  [ "$tj_order" = round ] || continue
  read -r tj_archive || break
  echo "[testjobs-worker $tj_token] round"
  lay received
  "$@" <&5 5<&- &
  wait $!
  # If it has failed before it could collect its tests, nobody is to wait for that.
  printf '[testjobs-worker] collected\n[testjobs-worker %s] exited %s\n' "$tj_token" $?
done
