#!/bin/sh
# Fails if a folder of src/ includes one that docs/architecture.md lists below it.
set -eu
cd "$(dirname "$0")/.."

from_the_last=$(sed -n 's/^| .src\/\([a-z]*\). |.*/\1/p' docs/architecture.md | sed '1!G;h;$!d')
below='' status=0
for folder in $from_the_last; do
    ! grep -rnE "^#include \"(none$below)/" "src/$folder" || status=1
    below="$below|$folder"
done
[ -n "$below" ] && exit "$status"
