#!/bin/sh
# Installs the package into build/python, as a user would, and runs its tests there.
set -eu
cd "$(dirname "$0")/.."

[ -x build/python/bin/pip ] || python3 -m venv build/python
# Only the few modules that the tests import get compiled, and each once.
unset PYTHONDONTWRITEBYTECODE
# The package itself is built anew each time; what it depends on stays.
build/python/bin/pip install --quiet --disable-pip-version-check --no-compile ".[dev]"
scripts/duckdb.sh
[ "${1-}" != --install-only ] || exit 0
# Tests start more threads than there are cores.
OMP_WAIT_POLICY=passive build/python/bin/pytest -q --durations=5
