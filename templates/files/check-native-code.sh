#!/bin/bash
# Usage: check-native-code.sh LIBRARY ARCHITECTURE...
# Fails unless LIBRARY holds machine code for each GPU architecture. PTX alone fails on older drivers.
set -euo pipefail

library=$1
shift
found=$(cuobjdump --list-elf "$library" | grep -o 'sm_[0-9]*' | sort -u)
echo "native code in $library:" $found
for architecture; do
    grep -qx "sm_$architecture" <<<"$found" || { echo "error: $library has no native code for sm_$architecture" >&2; exit 1; }
done
