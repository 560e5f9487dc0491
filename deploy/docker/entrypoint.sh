#!/bin/sh
set -eu

# Numba ignores a cache that it cannot write to. A copy serves any user, on a read-only root file system too.
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec densewatch "$@"
