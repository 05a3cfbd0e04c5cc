#!/bin/sh
# Installs those of the named Debian packages that are missing, and says which.
set -eu

if ! command -v dpkg-query >/dev/null 2>&1; then
    echo "This is not Debian, so nothing is installed. Heddle needs the equivalents of: $*" >&2
    exit 0
fi

missing=
for package in "$@"; do
    status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing missing packages:$missing"
sudo=
if [ "$(id -u)" -ne 0 ]; then
    if ! command -v sudo >/dev/null 2>&1; then
        echo "That needs root. As root, run: apt-get install$missing" >&2
        exit 1
    fi
    sudo=sudo
fi
$sudo apt-get -qq -o DPkg::Lock::Timeout=300 update
# shellcheck disable=SC2086 # The list is split into words on purpose.
$sudo env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -y -o DPkg::Lock::Timeout=300 --no-install-recommends install $missing >/dev/null
