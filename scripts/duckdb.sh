#!/bin/sh
# Puts DuckDB's library, which reads Parquet, into build/duckdb if conda-forge can be had.
# Without it the tests of Parquet are skipped, and say so.
"$(dirname "$0")/conda.sh" build/duckdb libduckdb || true
