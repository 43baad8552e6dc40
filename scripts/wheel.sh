#!/bin/sh
# wheel.sh [OUT [VENV]]: builds a manylinux wheel with the trainer's libraries and their licences.
# It replaces any wheel of Orthic in the folder OUT. VENV keeps the tools and the compiled objects.
set -eu
cd "$(dirname "$0")/.."
out=${1:-dist} venv=${2:-build/wheel}

fail() {
    echo "wheel: $*" >&2
    exit 1
}

# add_licence FILE: copies the licence of the system package that owns the library FILE.
add_licence() {
    package=$(dpkg-query --search "*/lib/*/$1" | sed 's/: .*//;q')
    copyright=/usr/share/doc/${package%:*}/copyright
    if [ -z "$package" ] || [ ! -s "$copyright" ]; then
        fail "no system package has the licence of $1"
    fi
    folder=$licences/${package%:*}
    mkdir -p "$folder"
    cp "$copyright" "$folder"
    # Debian's files only name the long licences, such as LGPL-2.1.
    for text in /usr/share/common-licenses/*; do
        if grep -oE '[A-Za-z][A-Za-z0-9.-]*[A-Za-z0-9]' "$copyright" | grep -qxF "${text##*/}"; then
            cp "$text" "$folder"
        fi
    done
    dpkg-query --show --showformat "$1: \${source:Package} \${source:Version}\n" "$package" \
        >>"$licences/SOURCES"
}

command -v dpkg-query >/dev/null ||
    fail "this needs Debian or Ubuntu, for the libraries' licences; elsewhere run: pip install ."
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
PATH=$(cd "$venv/bin" && pwd):$PATH
pip install --quiet --disable-pip-version-check -r scripts/wheel-requirements.txt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo "wheel: compiling"
pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir "$work" \
    --config-settings build-dir="$venv/cmake" --config-settings cmake.define.ORTHIC_MANYLINUX=ON .
# Only the PyTorch front uses OpenMP. It must share PyTorch's libgomp, and not get a renamed copy.
auditwheel repair --exclude libgomp.so.1 --wheel-dir "$work/repaired" "$work"/*.whl \
    >"$work/log" 2>&1 || fail "$(cat "$work/log")"

wheel unpack --dest "$work/unpacked" "$work"/repaired/*.whl >/dev/null
root=$(echo "$work"/unpacked/*)
licences=$(echo "$root"/*.dist-info)/licenses/bundled
mkdir -p "$licences"
# shellcheck source=/dev/null
system=$(. /etc/os-release && echo "$PRETTY_NAME")
echo "These libraries are built from source packages of $system, which has their source code." \
    >"$licences/SOURCES"
add_licence libarchive.a
for library in "$root"/orthic.libs/*; do
    add_licence "$(basename "$library" | sed -E 's/-[0-9a-f]{8}\.so/.so/')" # auditwheel adds a hash
done

mkdir -p "$out"
rm -f "$out"/orthic-*.whl
wheel pack --dest-dir "$out" "$root" >/dev/null
echo "wheel: wrote" "$out"/orthic-*.whl
