#!/bin/sh
# Fails if object files of the product need each other's symbols, directly or through others.
# The argument is a build folder.
set -eu
sources=$(cd "$(dirname "$0")/.." && pwd)
cd "$1/CMakeFiles"

# A build folder keeps the objects of files that have since moved.
current_objects() {
    find core_objects.dir trainer_objects.dir command.dir -name '*.o' | while read -r object; do
        source=${object#*/}
        [ ! -f "$sources/${source%.o}" ] || echo "$object"
    done
}

pairs=$(current_objects | xargs nm -APg |
    awk '{ sub(/^.*\/src\//, "", $1); sub(/\.o:$/, "", $1) }
         $3 == "U" { needs[$1 " " $2] = 1; next }
         { defines[$2] = $1 }
         END { for (n in needs) { split(n, f); if (f[2] in defines) print f[1], defines[f[2]] } }')
[ -n "$pairs" ]
echo "$pairs" | tsort >/dev/null
