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

dpkg --add-architecture "$architecture"
if [[ -s /run/secrets/debian-mirror ]] && grep -qx ID=debian /etc/os-release; then
    mirror=$(</run/secrets/debian-mirror)
    suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    options+=(-o Dir::Etc::SourceList=/tmp/mirror.list -o Dir::Etc::SourceParts=-)
    # The base holds security updates, and development packages must match them. Not every mirror has those.
    for security in "${mirror%/}-security" "$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '/security/{p;q}')" ""; do
        echo "deb $mirror $suite main" >/tmp/mirror.list
        [[ -z $security ]] || echo "deb $security $suite-security main" >>/tmp/mirror.list
        apt-get "${options[@]}" update --error-on=any && break
    done
else
    apt-get "${options[@]}" update --error-on=any
fi
DEBIAN_FRONTEND=noninteractive apt-get "${options[@]}" install --yes --no-install-recommends "$@"
apt-get clean
rm -rf /var/lib/apt/lists/* /tmp/mirror.list
