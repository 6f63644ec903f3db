#!/bin/bash
# Usage: fetch-kleidiai.sh FOLDER
# Unpacks Debian unstable's KleidiAI for arm64 under FOLDER/usr, and its licence under FOLDER/layer.
# Nothing is installed, so nothing else of that suite reaches the build.
set -euo pipefail

folder=$1
work=$(mktemp -d)
mkdir -p "$work/lists/partial" "$folder"
cd "$work"

mirror=$(cat /run/secrets/debian-mirror 2>/dev/null) ||
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | sed -n 1p)
echo "deb [arch=arm64] $mirror sid main" >sid.list

options=(-o Dir::Etc::SourceList="$work/sid.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/lists"
    -o APT::Sandbox::User=root -o Acquire::Retries=3)
if [[ -s /run/secrets/apt.conf ]]; then
    options+=(-c /run/secrets/apt.conf)
fi
apt-get "${options[@]}" update --error-on=any
apt-get "${options[@]}" download libkleidiai-dev:arm64
dpkg-deb --extract libkleidiai-dev_*.deb "$folder"

install -D -m 644 "$folder/usr/share/doc/libkleidiai-dev/copyright" "$folder/layer/usr/share/licenses/kleidiai"
mkdir -p "$folder/layer/var/lib/dpkg/status.d"
dpkg-deb --field libkleidiai-dev_*.deb >"$folder/layer/var/lib/dpkg/status.d/libkleidiai-dev"
find "$folder/layer" -exec touch --date=@0 {} +
rm -rf "$work"
