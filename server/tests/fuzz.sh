#!/bin/bash
# Usage: fuzz.sh [SECONDS]
# Runs libFuzzer on every parser in server/core, under ASan and UBSan.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
build=$here/../../build/server-fuzzer
CXX=${CXX:-clang++} cmake -S "$here" -B "$build" -G Ninja -DFUZZ=ON --log-level=WARNING
cmake --build "$build" --parallel "$(nproc)"
mkdir -p "$build/corpus"
exec "$build/fuzzer" -max_total_time="${1:-120}" -max_len=1024 -dict="$here/fuzzer.dict" \
    -artifact_prefix="$build/" -verbosity=0 -print_funcs=0 -print_final_stats=1 "$build/corpus"
