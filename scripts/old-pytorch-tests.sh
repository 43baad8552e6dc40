#!/bin/sh
# Runs the package's tests on older releases of PyTorch, each in build/torch-RELEASE. Arguments go
# to pytest.
set -eu
cd "$(dirname "$0")/.."

status=0
for release in ${RELEASES:-2.5.0 2.7.1 2.11.0}; do
    folder=build/torch-$release
    [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
    # Not [dev]: the newest transformers and torchao need a newer PyTorch.
    "$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        . "torch==$release" hypothesis ml_dtypes numpy pytest pyyaml safetensors
    echo "== PyTorch $release"
    OMP_WAIT_POLICY=passive "$folder/bin/pytest" -q -rsfE "$@" \
        --without=accelerate,datasets,gguf,peft,pyarrow,tokenizers,torchao,transformers,trl || status=1
done
exit $status
