# shellcheck shell=bash
# Debian packages, installed or only unpacked. Source common.sh first.

apt_options=()
declare -A refreshed=()

# Fetches the package lists that apt_options names, unless this process has already fetched them.
refresh_lists() {
  local lists="lists ${apt_options[*]}"
  [[ -z ${refreshed[$lists]:-} ]] || return 0
  apt-get update -qq -o APT::Sandbox::User=root "${apt_options[@]}"
  refreshed[$lists]=yes
}

packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  need_linux_and_root
  echo "Installing Debian packages: ${missing[*]}" >&2
  refresh_lists
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack FOLDER PACKAGE... Installing these packages would start services, and would displace Docker's packages.
# shellcheck disable=SC2154 # make_work_folder sets work
unpack() {
  local archive folder
  folder=$(mktemp -d "$work/packages.XXXXXX")
  refresh_lists
  (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "${apt_options[@]}" "${@:2}")
  for archive in "$folder"/*.deb; do dpkg-deb --extract "$archive" "$folder/root"; done
  mv "$folder/root" "$1"
}
