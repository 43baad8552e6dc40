#!/bin/sh
# Installs the package into build/python, as a user would, and runs its tests there.
set -eu
cd "$(dirname "$0")/.."

[ -x build/python/bin/pip ] || python3 -m venv build/python
# Only the few modules that the tests import get compiled, and each once.
unset PYTHONDONTWRITEBYTECODE
install="build/python/bin/pip install --quiet --disable-pip-version-check --no-compile"
# The build tools and the build folder stay, so that scripts/wheel.sh only has to link again.
$install -r scripts/wheel-requirements.txt
$install --no-build-isolation --config-settings build-dir=build/python/cmake ".[dev]"
scripts/duckdb.sh
[ "${1-}" != --install-only ] || exit 0
if command -v dpkg-query >/dev/null; then
    scripts/wheel.sh build/python/dist build/python
    ORTHIC_WHEEL=$(ls "$PWD"/build/python/dist/orthic-*.whl)
    export ORTHIC_WHEEL
fi
# Tests start more threads than there are cores.
OMP_WAIT_POLICY=passive build/python/bin/pytest -q --durations=5
