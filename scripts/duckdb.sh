#!/bin/sh
# Puts DuckDB's library, which reads Parquet, into build/duckdb if conda-forge can be had.
# Without it the tests of Parquet are skipped, and say so.
set -eu
cd "$(dirname "$0")/.."

! ls build/duckdb/lib/libduckdb.* >/dev/null 2>&1 || exit 0
for installer in micromamba mamba conda; do
    if command -v $installer >/dev/null &&
        $installer create --yes --quiet -p "$PWD/build/duckdb" --override-channels -c conda-forge libduckdb; then
        exit 0
    fi
done
echo "DuckDB's library is not installed: that needs micromamba, mamba or conda, and conda-forge" >&2
