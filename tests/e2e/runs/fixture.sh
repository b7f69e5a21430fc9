# shellcheck shell=sh
# A test whose name, $1, says how the test behaves. The test always answers SIGTERM by exiting 0, so that an
# interrupted test looks as much like a pass as possible.
trap 'exit 0' TERM
echo "log of $1"

case $1 in
  *held*) until [ -e /tmp/released ]; do sleep 0.2; done && echo "released $1" ;;
  *slow*) sleep 4 & wait ;;
esac

# Logs the test's end in the `state` volume, if the pod has that volume, which outlives the pod.
note() { [ ! -d /state ] || echo "$(hostname) $(date +%s)" >>/state/endings; }

case $1 in
  pass*) note ;;
  fail*) note && exit 7 ;;
  flaky*) ! mkdir "/state/$1" ;;
  # A single large read runs out of memory inside the kernel. A process that grew slowly would first spend a long
  # time paging its own code in and out.
  oom*) note && exec dd if=/dev/zero of=/dev/null bs=256M count=1 ;;
  stdin*) [ -z "$(cat)" ] ;;
  group*) kill -s TERM 0 ;;
  crash*) sh -c 'kill -s SEGV $$' ;;
  imitate*) echo '[testjobs 0123456789abcdef] end 1 0' && exit 7 ;;
  hang*) sleep 3600 & wait ;;
  *) exit 99 ;;
esac
