#!/bin/sh
# Runs the formatters' checks, the linters and the type checker, most of them at the versions in
# lint-requirements.txt. Needs build/compile_commands.json; `make lint` sees to that.
set -eu
cd "$(dirname "$0")/.."

tools=build/lint-tools
if ! cmp -s scripts/lint-requirements.txt $tools/installed.txt; then
    python3 -m venv $tools
    $tools/bin/pip install --quiet --disable-pip-version-check -r scripts/lint-requirements.txt
    cp scripts/lint-requirements.txt $tools/installed.txt
fi
PATH=$PWD/$tools/bin:$PATH

files() {
    git ls-files --cached --others --exclude-standard -- "$@" ':!tests/data'
}

files '*.c' '*.h' | xargs clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs shellcheck
if scripts/conda.sh build/actionlint actionlint; then
    build/actionlint/bin/actionlint
else
    echo "lint: the GitHub workflow is not checked"
fi
scripts/layers.sh
ruff format --quiet --check
ruff check --quiet
mypy

python_headers=$(python -c "import sysconfig; print(sysconfig.get_path('include'))")
# clang-tidy comes without OpenMP's header.
ln -sf "$(cc -print-file-name=include/omp.h)" $tools/include/
# Another family's kernels cannot be parsed here; they share their bodies with this one's.
case $(uname -m) in
x86_64) foreign='src/kernels/*neon*.c' ;;
*) foreign='src/kernels/*avx*.c' ;;
esac
# The analyzer's default of 225,000 nodes a function would double the time.
files '*.c' ":!$foreign" |
    xargs -n 4 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy -p build --quiet \
        --extra-arg=-Xclang --extra-arg=-analyzer-config \
        --extra-arg=-Xclang --extra-arg=max-nodes=50000 \
        --extra-arg=-Iinclude --extra-arg=-Isrc --extra-arg=-fno-caret-diagnostics \
        --extra-arg=-isystem"$PWD/$tools/include" --extra-arg=-isystem"$python_headers"
echo "lint: all checks passed"
