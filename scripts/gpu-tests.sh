#!/bin/sh
# The CUDA tests and benchmarks on a real GPU. Needs the default build.
set -eu
cd "$(dirname "$0")/.."

[ -n "${PYTHON-}" ] || scripts/python-tests.sh --install-only
python=${PYTHON:-build/python/bin/python}
# Without a toolkit, the C programs take the cuBLAS that came with PyTorch.
if ! build/orthic info | grep -q '^cuda:0'; then
    packages=$("$python" -c "import sysconfig; print(sysconfig.get_path('platlib'))")
    ORTHIC_CUBLAS=$(find "$packages" -name 'libcublas.so.1[23]' | head -n 1)
export ORTHIC_CUBLAS
fi
build/orthic info | grep -i '^cuda'
build/orthic info | grep -q '^cuda:0' || exit 1

export ORTHIC_TEST_GPU=1
ctest --test-dir build --output-on-failure -R '^cuda\.'
"$python" -m pytest -q tests/python/test_cuda.py
build/orthic bench segment-mm --device cuda
build/orthic bench newton-schulz --device cuda --m 4096
"$python" bench/gpu.py
