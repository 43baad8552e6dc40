#!/bin/sh
# Installs the build in $1, and uses it as another project would: through pkg-config and CMake.
set -eu
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$1" --prefix "$work/prefix" >/dev/null
cd "$work"

PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name orthic.pc)")
libraries=$(dirname "$PKG_CONFIG_PATH")
export PKG_CONFIG_PATH
for header in prefix/include/orthic/*.h; do
    echo "#include <orthic/${header##*/}>" |
        cc -std=c11 -Wall -Wextra -Wpedantic -Werror -Iprefix/include -fsyntax-only -x c -
done
# shellcheck disable=SC2046 # the flags are separate words
cc -std=c11 -Wall -Wextra -Werror "$source/examples/train.c" -o train \
    $(pkg-config --cflags --libs orthic-train) -Wl,-rpath,"$libraries"
./train "$source/LICENSE" run 5 >train.log
grep -q "^step 5: loss" train.log
prefix/bin/orthic eval run --data "$source/LICENSE" | grep -q "^loss: "

cmake -S "$source/examples" -B examples -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build examples >/dev/null
examples/fit | grep -q "^step 200: error 0\.00"

if [ "$(uname)" = Linux ]; then
    # A released symbol stays for good, so lines are only ever added to that list.
    for library in orthic orthic-train; do
        nm -D --defined-only "$libraries/lib$library.so" | sed -n "s/.* [A-Z] /$library /p"
    done | LC_ALL=C sort | diff "$source/tests/data/exported-symbols.txt" -
fi
