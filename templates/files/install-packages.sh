#!/bin/bash
# Usage: install-packages.sh ARCHITECTURE PACKAGE...
# Installs packages in a build stage, with the host's mirror settings where the build was given any.
set -euo pipefail

architecture=$1
shift

options=(-o Acquire::Retries=3 -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0)
if [[ -s /run/secrets/apt.conf ]]; then
    options+=(-c /run/secrets/apt.conf)
fi
if [[ -s /run/secrets/debian-mirror ]] && grep -qx ID=debian /etc/os-release; then
    echo "deb $(</run/secrets/debian-mirror) $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release) main" >/tmp/mirror.list
    options+=(-o Dir::Etc::SourceList=/tmp/mirror.list -o Dir::Etc::SourceParts=-)
fi

dpkg --add-architecture "$architecture"
apt-get "${options[@]}" update --error-on=any
DEBIAN_FRONTEND=noninteractive apt-get "${options[@]}" install --yes --no-install-recommends "$@"
apt-get clean
rm -rf /var/lib/apt/lists/* /tmp/mirror.list
