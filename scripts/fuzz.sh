#!/usr/bin/env bash
# Runs libFuzzer on each reader, or on those named, for FUZZ_SECONDS each. What it learns stays in
# build/fuzz/found, and so does an input that fails.
set -euo pipefail
cd "$(dirname "$0")/.."
fuzzer=$PWD/build/fuzz/tests/fuzzer found=$PWD/build/fuzz/found

fuzz() {
    local name=$1 seeds=$2 work
    mkdir -p "$found/$name"
    eval "cp --backup=numbered $seeds '$found/$name'"
    work=$(mktemp -d "$([ -d /dev/shm ] && echo /dev/shm || echo /tmp)/orthic-fuzz-XXXXXX")
    (cd "$work" && FUZZED_READER=$name "$fuzzer" "$found/$name" -artifact_prefix="$found/$name-" \
        -max_total_time="${FUZZ_SECONDS:-600}" -timeout=10 >"$found/$name.log" 2>&1) && status=0 || status=1
    rm -rf "$work"
    echo "$name: $(grep -E '^(Done|SUMMARY)' "$found/$name.log")"
    return "$status"
}
export -f fuzz
export fuzzer found
export LD_LIBRARY_PATH=$PWD/build/duckdb/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

"$fuzzer" | grep -E "^($(IFS='|' && echo "${*:-[a-z]+}")) " |
    xargs -L 1 -P "$(getconf _NPROCESSORS_ONLN)" bash -c 'fuzz "$@"' fuzz
