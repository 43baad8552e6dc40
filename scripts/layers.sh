#!/bin/sh
# Fails if a folder of src/ includes one that docs/architecture.md lists below it.
set -eu
cd "$(dirname "$0")/.."

below='' status=0
for folder in $(sed -n 's/^| .src\/\([a-z]*\). |.*/\1/p' docs/architecture.md | sed '1!G;h;$!d'); do
    ! grep -rnE "^#include \"(none$below)/" "src/$folder" || status=1
    below="$below|$folder"
done
[ -n "$below" ] && exit $status
