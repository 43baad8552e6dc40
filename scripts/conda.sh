#!/bin/sh
# conda.sh FOLDER PACKAGE: installs a package of conda-forge into a folder of its own, once.
set -eu
cd "$(dirname "$0")/.."

! ls "$1/conda-meta/$2"-*.json >/dev/null 2>&1 || exit 0
for installer in micromamba mamba conda; do
    if command -v $installer >/dev/null &&
        $installer create --yes --quiet -p "$PWD/$1" --override-channels -c conda-forge "$2"; then
        exit 0
    fi
done
echo "$2 is not installed: that needs micromamba, mamba or conda, and conda-forge" >&2
exit 1
