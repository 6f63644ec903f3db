#!/bin/bash
# Usage: collect-licences.sh FOLDER
# Gathers the licences of llama.cpp and of the libraries that it vendors.
set -euo pipefail

folder=$1
source=/src/llama.cpp

install -D -m 644 "$source/LICENSE" "$folder/llama.cpp"
install -m 644 "$source/licenses/LICENSE-jsonhpp" "$folder/nlohmann-json"
find "$source/vendor" -name 'LICENSE*' | while read -r file; do
    install -m 644 "$file" "$folder/$(basename "$(dirname "$file")")"
done

# Single-header libraries carry theirs as a comment.
sed -n '/^This software is available under 2 licenses/,$p' "$source/vendor/stb/stb_image.h" >"$folder/stb"
sed -n '/^This software is available as a choice/,$p' "$source/vendor/miniaudio/miniaudio.h" >"$folder/miniaudio"
sed -n '/This is free and unencumbered/,/\*\//{p;/\*\//q}' "$source/vendor/sheredom/subprocess.h" >"$folder/subprocess.h"
find "$folder" -empty -printf 'error: found no licence text for %f\n' | (! grep .)
