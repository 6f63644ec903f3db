#!/bin/bash
# Usage: assemble-cuda.sh ROOT
# Copies the CUDA libraries that ggml loads, and the driver's forward-compatibility library, into ROOT.
set -euo pipefail

root=$1
cuda=/usr/local/cuda

# Copies a library, whose file name tells its version, with a link by the name that the loader asks for.
take() {
    local file soname
    file=$(find "$cuda/" -name "$1.so.*" -type f -not -path '*/stubs/*' -print -quit)
    [[ -n $file ]] || { echo "error: the CUDA toolkit has no $1" >&2; exit 1; }
    install -D -m 644 --target-directory="$root$cuda/$2" "$file"
    soname=$(readelf --dynamic "$file" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p')
    [[ $soname == "${file##*/}" ]] || ln -s "${file##*/}" "$root$cuda/$2/$soname"
}

for library in libcudart libcublas libcublasLt; do take $library lib64; done
# The driver's JIT compilers stay out: every kernel in the image is native code.
take libcuda compat

licence=$(find "$cuda/licenses/nvidia-cuda" /NGC-DL-CONTAINER-LICENSE -print -quit 2>/dev/null || true)
install -D -m 644 "$licence" "$root/usr/share/licenses/nvidia-cuda"
