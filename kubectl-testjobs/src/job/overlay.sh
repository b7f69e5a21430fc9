#!/bin/sh
# overlay.sh DIGEST COMMAND...
#   Makes the working directory equal to the run's source, and then executes the command.
# overlay.sh rounds COMMAND...
#   Serves a worker that --watch keeps. For each round, it applies the changes that arrive on
#   standard input, and runs the command again.
#
# source/steps.rs explains the steps that an archive holds. The pytest plugin has a twin of this
# script, and source/overlay_tests.rs tests both.
#
# Every variable has a prefix, since the command would see a change to a variable that the
# container exports.
# shellcheck disable=SC2317 # Functions are called by name.

tj_newline='
'

# observe/pod.rs recognises this failure by the beginning of the message.
fail() {
  printf '%s\n' "--source cannot be $1" >&2
  [ ! -e /dev/termination-log ] || printf '%s\n' "--source cannot be $1" >/dev/termination-log
  exit 78
}

refuse() { fail "copied to $PWD: $1"; }

must() { tj_errors=$("$@" 2>&1) || refuse "$(printf %.500s "$tj_errors")"; }

need() {
  for tj_tool; do
    command -v "$tj_tool" >/dev/null || refuse "the image has no $tj_tool"
  done
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }

# Sets tj_mounts to the mount points below the working directory, one on each line, and tj_volume to
# the mount point that holds the working directory.
find_mounts() {
  tj_mounts=$tj_newline tj_volume=''
  [ -r /proc/self/mountinfo ] || return 0
  while read -r _ _ _ _ tj_path _; do
    case $tj_path in /) continue ;; *\\*) tj_path=$(printf %b "$tj_path") ;; esac
    case $PWD/ in "$tj_path"/*) tj_volume=$tj_path ;; esac
    case $tj_path in "${PWD%/}"/?*) tj_mounts=$tj_mounts.${tj_path#"${PWD%/}"}/$tj_newline ;; esac
  done </proc/self/mountinfo
  [ -z "${TESTJOBS_OWN_WORKDIR-}" ] || tj_volume=''
}

is_mounted() {
  tj_above=$1
  while [ "$tj_above" != . ]; do
    case $tj_mounts in *"$tj_newline$tj_above/$tj_newline"*) return 0 ;; esac
    tj_above=${tj_above%/*}
  done
  return 1
}

is_system() {
  tj_above=${1#./}
  [ "$PWD" = / ] && case $tj_system in *"/${tj_above%%/*}/"*) ;; *) false ;; esac
}

keep_volume() {
  if [ -n "$tj_volume" ] && exists "$1"; then
    refuse "that folder is on a volume, which already has ${1#./}. Nothing on a volume is replaced, so choose another --workdir"
  fi
}

# Removes what is in the way of a file or folder of the other kind.
clear() {
  case $tj_mounts in *"$tj_newline$1/"*) refuse "${1#./} holds a volume" ;; esac
  ! is_mounted "$1" || refuse "${1#./} is on a volume"
  must rm -rf "$1"
}

# As in git, everything in an ignored folder is ignored.
is_ignored() {
  until [ "$1" = . ] || matches_rules "$1"; do set -- "${1%/*}"; done
  [ "$1" != . ]
}

matches_rules() {
  tj_whole=$tj_prefix${1#./} tj_name=${1##*/} tj_folder_name=${1##*/} tj_verdict=include tj_ifs=$IFS
  ! is_folder "$1" || tj_folder_name=$tj_name/
  IFS=$tj_newline
  set -f
  # shellcheck disable=SC2086 # Each line is a word.
  set -- $tj_rules
  set +f
  IFS=$tj_ifs
  # shellcheck disable=SC2254 # The words are patterns.
  while [ $# -gt 0 ]; do
    case $tj_whole in $4) ;; $2)
      case $tj_name in $3) tj_verdict=$1 ;; esac
      case $tj_folder_name in $3) tj_verdict=$1 ;; esac
      ;;
    esac
    shift 4
  done
  [ "$tj_verdict" = ignore ]
}

# Whether a folder is hidden, is a Python environment, or holds programs on the PATH.
is_installation() {
  case ${1##*/} in .*) [ ! -d "$1" ] || return 0 ;; esac
  [ -e "$1/pyvenv.cfg" ] || case :$PATH: in *":${PWD%/}${1#.}"[:/]*) ;; *) false ;; esac
}

# Removes a path that the checkout lacks, except for what the project ignores.
discard() {
  if is_mounted "$1" || is_system "$1" || is_ignored "$1" || is_installation "$1"; then
    return 0
  elif ! is_folder "$1"; then
    remove "$1"
    return
  fi
  for tj_path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    ! exists "$tj_path" || discard "$tj_path"
  done
  [ ! -d "$1/__pycache__" ] || remove_if_empty "$1"
}

remove() {
  must rm -f "$1"
  remove_if_empty "${1%/*}"
}

# Python would import a folder that is empty, or has only bytecode, as a package.
remove_if_empty() {
  while [ "$1" != . ] && ! is_mounted "$1"; do
    for tj_path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
      [ "$tj_path" = "$1/__pycache__" ] || ! exists "$tj_path" || return 0
    done
    must rm -rf "$1"
    set -- "${1%/*}"
  done
}

stop() { fail "tested: $1"; }

lock() {
  [ -z "${TESTJOBS_HAS_SETUP-}" ] && [ -f "$1" ] || return 0
  need tr
  case $(tr -d '\r' <"$1" | sha256sum) in "$2 "*) return ;; esac
  stop "${1#./} differs from the image's, so the image has other dependencies. Install them with --setup, or rebuild the image"
}

pointer() {
  [ -f "$1" ] || return 0
  read -r tj_line <"$1"
  case $tj_line in 'version https://git-lfs'*) return ;; esac
  stop "${1#./} is a Git LFS pointer, and would replace the image's real file. Run \`git lfs pull\`"
}

project() { export TESTJOBS_PROJECTS="${TESTJOBS_PROJECTS:+$TESTJOBS_PROJECTS$tj_newline}${PWD%/}${1#.}"; }

system() { tj_system=$1; }

top() {
  for tj_path in ./* ./.[!.]* ./..?*; do
    case $tj_system in *"${tj_path#.}/"*) continue ;; esac
    case $1 in *"${tj_path#.}/"*) is_mounted "$tj_path" || { keep_volume "$tj_path" && tj_is_copy=yes; } ;; esac
  done
}

rules() { tj_prefix=$1 tj_rules=$2; }

parent() {
  exists "$1" && ! is_folder "$1" && ! is_system "$1" || return 0
  keep_volume "$1"
  clear "$1"
}

file() {
  keep_volume "$1"
  ! is_folder "$1" || clear "$1"
  case $1 in *.py) ;; *) return 0 ;; esac
  # Python trusts bytecode if its source has the same size and the same time in whole seconds. It
  # does not trust an empty file, and emptying a file starts no process.
  tj_name=${1##*/}
  for tj_path in "${1%/*}/__pycache__/${tj_name%py}"*.pyc \
    "${PYTHONPYCACHEPREFIX:-/dev/null}$PWD/${1%py}"*.pyc; do
    if [ -w "$tj_path" ]; then true >"$tj_path"; elif [ -e "$tj_path" ]; then rm -f "$tj_path" 2>/dev/null; fi
  done
}

folder() {
  [ -n "$tj_is_copy" ] || return 0
  for tj_path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    case $2 in *"/${tj_path##*/}/"*) ;; *) ! exists "$tj_path" || discard "$tj_path" ;; esac
  done
}

stored() {
  cat "${TESTJOBS_SOURCE_FOLDER:-/testjobs-source}"/[0-9]*
}

received() {
  printf '%s\n' "$tj_archive" | base64 -d
}

# unpack FUNCTION [NAME...]: unpacks the archive that the function prints.
unpack() {
  tj_from=$1
  shift
  "$tj_from" | gzip -dc | tar -xmof - "$@"
}

# overlay FUNCTION: applies the archive that the function prints.
overlay() {
  [ -w . ] || refuse "the container's user cannot write there. Choose another --workdir, or --run-as-user"
  # The archive of a record before version 3 has no steps.
  unpack "$1" .testjobs-removed .testjobs-steps 2>/dev/null
  tj_steps=$(cat .testjobs-steps 2>/dev/null) tj_removed=$(cat .testjobs-removed 2>/dev/null) tj_is_copy=''
  must rm -f .testjobs-removed .testjobs-steps
  tj_ifs=$IFS IFS=$tj_newline
  set -f
  # shellcheck disable=SC2086 # Each line is a word.
  set -- "$1" $tj_removed
  set +f
  IFS=$tj_ifs tj_function=$1
  shift
  for tj_gone; do
    if ! exists "./$tj_gone" || is_folder "./$tj_gone" || is_mounted "./$tj_gone"; then continue; fi
    keep_volume "./$tj_gone"
    remove "./$tj_gone"
  done
  eval "$tj_steps"
  must unpack "$tj_function"
  must rm -f .testjobs-removed .testjobs-steps
}

tj_digest=$1
shift
need cat gzip tar rm
cd -P . || exit
find_mounts
if [ "$tj_digest" != rounds ]; then
  need sha256sum
  case $(stored | sha256sum) in "$tj_digest "*) ;; *) refuse 'its content is not what its digest says' ;; esac
  overlay stored
  exec "$@"
fi

need base64
# A round replaces only files that the source has put there.
tj_volume=''
trap 'exit 143' TERM
exec 5<&0
while read -r tj_command tj_token _; do
  [ "$tj_command" = round ] || continue
  read -r tj_archive || break
  echo "[testjobs $tj_token] round"
  overlay received
  "$@" <&5 5<&- &
  wait $!
  # If the command failed before it listed its tests, the client must not keep waiting for the list.
  printf '[testjobs -] collected\n[testjobs %s] exited %s\n' "$tj_token" $?
done
