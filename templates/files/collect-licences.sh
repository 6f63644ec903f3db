#!/bin/bash
# Usage: collect-licences.sh FOLDER [SOURCE]
# Gathers the licences of llama.cpp and of the libraries compiled into it. No scanner can tell those libraries from a
# stripped binary, so FOLDER/llama.cpp.cdx.json names them, with the versions that their sources state.
set -euo pipefail
shopt -s nullglob

mkdir -p "$1"
folder=$(realpath "$1")
cd "${2:-/src/llama.cpp}"
components=()
declare -A described

# Joins the values of #define or set() constants with dots.
constants() {
    local file=$1 name
    shift
    for name; do
        sed -nE "s/^(#define +|set\()$name +\"?([0-9.]+).*/\2/p" "$file" | sed -n 1p
    done | paste -sd.
}

# For libraries with no releases: the commit that llama.cpp's vendoring script pins.
pinned() {
    sed -nE "/$1/s/.*[\"\/]([0-9a-f]{40})[\"\/].*/\1/p" scripts/sync_vendor.py | sed -n 1p
}

# Usage: describe NAME VERSION LICENCE REPOSITORY [VENDOR:PRODUCT...] <LICENCE-TEXT
# VENDOR:PRODUCT is a name that the NVD files the library's vulnerabilities under.
describe() {
    local name=$1 version=$2 licence=$3 repository=$4 product fields properties=()
    shift 4
    cat >"$folder/$name"
    [[ -s $folder/$name ]] || { echo "error: found no licence text for $name" >&2; exit 1; }
    fields="\"type\": \"library\", \"name\": \"$name\", \"licenses\": [{\"expression\": \"$licence\"}]"
    fields+=", \"purl\": \"pkg:github/$repository${version:+@$version}\"${version:+, \"version\": \"$version\"}"
    if [[ -n $version && $# -gt 0 ]]; then
        fields+=", \"cpe\": \"cpe:2.3:a:$1:$version:*:*:*:*:*:*:*\""
        for product in "${@:2}"; do
            properties+=("{\"name\": \"syft:cpe23\", \"value\": \"cpe:2.3:a:$product:$version:*:*:*:*:*:*:*\"}")
        done
        fields+=", \"properties\": [$(IFS=,; echo "${properties[*]}")]"
    fi
    components+=("{$fields}")
}

# Sets `library`, and says whether this release of llama.cpp has it.
has() {
    described[$1]=1
    library=$1
    [[ -d $1 ]]
}

version=$(constants CMakeLists.txt LLAMA_VERSION_{MAJOR,MINOR,PATCH})
if [[ ${BUILD_NUMBER:-0} != 0 ]]; then
    version=b$BUILD_NUMBER
elif [[ -n $version ]] && grep -q '^option(LLAMA_BUILD_IS_DEV .* ON)' CMakeLists.txt; then
    version+=-dev
fi
describe llama.cpp "$version" MIT ggml-org/llama.cpp ggml:llama.cpp ggerganov:llama.cpp <LICENSE
describe ggml "$(constants ggml/CMakeLists.txt GGML_VERSION_{MAJOR,MINOR,PATCH})" MIT ggml-org/ggml <LICENSE

has ggml/src/ggml-cpu/llamafile &&
    describe llamafile-sgemm "" MIT mozilla-ai/llamafile < <(sed '/^$/Q' "$library/sgemm.cpp")
has vendor/cpp-httplib &&
    describe cpp-httplib "$(constants "$library/httplib.h" CPPHTTPLIB_VERSION)" MIT yhirose/cpp-httplib \
        yhirose:cpp-httplib cpp-httplib_project:cpp-httplib <"$library/LICENSE"
has vendor/nlohmann &&
    describe nlohmann-json "$(constants "$library/json.hpp" NLOHMANN_JSON_VERSION_{MAJOR,MINOR,PATCH})" MIT \
        nlohmann/json json-for-modern-cpp_project:json-for-modern-cpp <licenses/LICENSE-jsonhpp
has vendor/stb &&
    describe stb "$(sed -nE '1s/.* - v([0-9.]+) .*/\1/p' "$library/stb_image.h")" "MIT OR Unlicense" nothings/stb \
        nothings:stb_image.h < <(sed -n '/^This software is available under 2 licenses/,$p' "$library/stb_image.h")
has vendor/miniaudio &&
    describe miniaudio "$(constants "$library/miniaudio.h" MA_VERSION_{MAJOR,MINOR,REVISION})" "MIT-0 OR Unlicense" \
        mackron/miniaudio mackron:miniaudio \
        < <(sed -n '/^This software is available as a choice/,$p' "$library/miniaudio.h")
has vendor/sheredom &&
    describe subprocess.h "$(pinned sheredom)" Unlicense sheredom/subprocess.h \
        < <(sed -n '/This is free and unencumbered/,/\*\//{p;/\*\//q}' "$library/subprocess.h")
has vendor/hash/xxhash &&
    describe xxhash "$(constants "$library/xxhash.h" XXH_VERSION_{MAJOR,MINOR,RELEASE})" BSD-2-Clause \
        cyan4973/xxhash <"$library/LICENSE"
has vendor/hash/sha1 &&
    describe sha1 "$(pinned ^SHA1_COMMIT)" LicenseRef-public-domain clibs/sha1 < <(sed '/^$/Q' "$library/sha1.c")
has vendor/hash/sha256 &&
    describe sha256 "$(pinned ^SHA256_COMMIT)" LicenseRef-public-domain jb55/sha256.c <"$library/LICENSE"
has vendor/hash/rotate-bits &&
    describe rotate-bits "$(pinned ^ROTATE_BITS_COMMIT)" MIT jb55/rotate-bits.h <"$library/LICENSE.md"

# A library that another release vendors is still named. The security suite fails if it brings no licence file.
for library in vendor/*/ vendor/hash/*/; do
    library=${library%/}
    [[ $library == vendor/hash || -n ${described[$library]:-} ]] && continue
    echo "warning: the version of $library is unknown; describe it in collect-licences.sh" >&2
    components+=("{\"type\": \"library\", \"name\": \"${library##*/}\"}")
    for file in "$library"/LICENSE*; do cat "$file" >>"$folder/${library##*/}"; done
done

{
    echo '{"bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1, "components": ['
    printf '  %s\n' "${components[@]}" | sed '$!s/$/,/'
    echo ']}'
} >"$folder/llama.cpp.cdx.json"
chmod 644 "$folder"/*
