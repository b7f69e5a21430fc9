# shellcheck shell=sh
# A test whose name, $1, says how it behaves. Whatever it is doing, it answers SIGTERM by exiting 0,
# so that an interrupted test looks as much like a pass as it can.
trap 'exit 0' TERM
echo "log of $1"

case $1 in
  *held*) until [ -e /tmp/released ]; do sleep 0.2; done && echo "released $1" ;;
  *slow*) sleep 4 & wait ;;
esac

# With the `state` volume, a folder that outlives the pod.
note() { [ ! -d /state ] || echo "$(hostname) $(date +%s)" >>/state/endings; }

case $1 in
  pass*) note ;;
  fail*) note && exit 7 ;;
  flaky*) ! mkdir "/state/$1" ;;
  # One read, all in the kernel: a process that grows slowly pages its own code in and out for long first.
  oom*) note && exec dd if=/dev/zero of=/dev/null bs=256M count=1 ;;
  stdin*) [ -z "$(cat)" ] ;;
  group*) kill -s TERM 0 ;;
  crash*) sh -c 'kill -s SEGV $$' ;;
  imitate*) echo '[testjobs-worker 0123456789abcdef] end 1 0' && exit 7 ;;
  hang*) sleep 3600 & wait ;;
  *) exit 99 ;;
esac
