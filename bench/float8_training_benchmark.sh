#!/usr/bin/env bash
# Trains torchtitan's Llama 3 8B on GPUs, shows and keeps the log, and reports its speed and memory.
# Written for torchtitan 0.4.0, and for 0.3.0, the last release with float8 recipes.
set -euo pipefail

usage() {
    cat >&2 <<TEXT
$1
usage: TORCHTITAN_ROOT=DIR [FLOAT8_RECIPE=NAME] [BATCH_SIZE=1] [STEPS=100] $0 [torchtitan's flags]
  TORCHTITAN_ROOT  a checkout of torchtitan, with the assets of Llama 3.1 8B
  FLOAT8_RECIPE    rowwise or rowwise_with_gw_hp (0.3.0), or mxfp8; it is compared with bf16
  BATCH_SIZE       sequences for each GPU
  LOG_DIR          where the logs go; a new folder here unless set
  ORTHIC           the orthic command, if it is neither built here nor on the path
TEXT
    exit 2
}

here=$(cd "$(dirname "$0")" && pwd)
orthic=${ORTHIC:-$here/../build/orthic}
[ -n "${ORTHIC:-}" ] || [ -x "$orthic" ] || orthic=orthic
recipe=${FLOAT8_RECIPE:-}
recipe=${recipe#float8_}
export BATCH_SIZE=${BATCH_SIZE:-1} STEPS=${STEPS:-100}

[ -n "${TORCHTITAN_ROOT:-}" ] || usage "TORCHTITAN_ROOT is not set."
[ -x "$TORCHTITAN_ROOT/run_train.sh" ] || usage "$TORCHTITAN_ROOT has no run_train.sh."
command -v "$orthic" >/dev/null || usage "The command $orthic is missing; run make first."
[[ $BATCH_SIZE =~ ^[1-9][0-9]*$ ]] || usage "BATCH_SIZE is $BATCH_SIZE; it must be at least 1."
[[ $STEPS =~ ^[1-9][0-9]*$ && $STEPS != 1 ]] || usage "STEPS is $STEPS; it must be at least 2."
case $recipe in
'' | rowwise | rowwise_with_gw_hp | mxfp8) ;;
*) usage "FLOAT8_RECIPE is $recipe; torchtitan has rowwise, rowwise_with_gw_hp and mxfp8." ;;
esac

folder=${LOG_DIR:-float8-benchmark-$(date +%Y%m%d-%H%M%S)}
mkdir -p "$folder"
# The recipe runs first: if this torchtitan lacks it, no time is lost.
for name in $recipe bf16; do
    if ! (cd "$TORCHTITAN_ROOT" && PYTHONPATH=$here/torchtitan${PYTHONPATH:+:$PYTHONPATH} \
        FLOAT8_RECIPE=${name#bf16} MODULE=orthic_recipe CONFIG=llama3_8b ./run_train.sh "$@") 2>&1 |
        tee "$folder/$name.log"; then
        echo "The run in $name failed; its log is $folder/$name.log" >&2
        exit 1
    fi
done
echo "The logs are in $folder" >&2
"$orthic" report "$folder/bf16.log" ${recipe:+"$folder/$recipe.log"}
