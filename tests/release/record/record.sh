#!/bin/sh
# Records what a release does, for all later ones to repeat.
# Usage: record.sh BUILD STORED INTERFACE, such as build tests/data/version-1 tests/data/release-0.1
# BUILD is that release's build folder, inside its source and with MPI. $PYTHON must import its
# package. STORED must hold notes.jsonl, shards, bytes and llama, which the transcript uses.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
source=$(cd "$here/../../.." && pwd)
build=$(cd "$1" && pwd) stored=$2 interface=$3 python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$interface" "$interface/headers"
cp -r "$build/../include/orthic" "$interface/headers"
"$python" "$here/runs.py" "$build" "$stored/runs"
"$python" "$here/data_runs.py" "$build" "$stored/data-runs"
"$python" "$here/adapter_run.py" "$build" "$stored/adapter-run"
"$python" "$here/keys.py" "$build" "$stored" >"$interface/keys.json"
"$python" "$here/transcript.py" "$build" "$stored" >"$interface/transcript.txt"
PYTHONPATH=$source/tests/python${PYTHONPATH:+:$PYTHONPATH} \
    "$python" "$here/package.py" "$interface/signatures.json" "$stored/objects.pt"
for program in ops optim train; do
    cc -DRECORDING -DRELEASE_HEADERS=1 -DSOURCE_FOLDER="\"$source\"" -I "$interface/headers" \
        "$here/../programs/$program.c" "$here/../programs/program.c" -o "$work/$program" \
        -L "$build" -Wl,-rpath,"$build" -lorthic-train -lorthic -lm
    "$work/$program"
done >"$interface/results.txt"
