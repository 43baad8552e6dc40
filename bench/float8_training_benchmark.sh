#!/usr/bin/env bash
# Trains in a float8 recipe and in bf16, shows and keeps the logs, and reports speed and memory.
set -euo pipefail

usage() {
    cat >&2 <<TEXT
$1
usage: [TORCHTITAN_ROOT=DIR] [FLOAT8_RECIPE=NAME] [BATCH_SIZE=1] [STEPS=100] $0 [the trainer's flags]
  TORCHTITAN_ROOT  a checkout of torchtitan 0.2.2, 0.3.0 or 0.4.0, with the assets of Llama 3.1 8B.
                   Without it, examples/train.py runs on a GPU, or orthic bench train on the CPU.
  FLOAT8_RECIPE    tensorwise, rowwise, rowwise_with_gw_hp or mxfp8
  BATCH_SIZE       sequences in each pass of each device
  LOG_DIR          where the logs go; a new folder here unless set
  ORTHIC           the orthic command, if it is neither built here nor on the path
  PYTHON           the Python that has PyTorch and Orthic; python3 unless set
TEXT
    exit 2
}

here=$(cd "$(dirname "$0")" && pwd)
orthic=${ORTHIC:-$here/../build/orthic}
[ -n "${ORTHIC:-}" ] || [ -x "$orthic" ] || orthic=orthic
python=${PYTHON:-python3}
recipe=${FLOAT8_RECIPE:-}
recipe=${recipe#float8_}
export BATCH_SIZE=${BATCH_SIZE:-1} STEPS=${STEPS:-100}

[[ $BATCH_SIZE =~ ^[1-9][0-9]*$ ]] || usage "BATCH_SIZE is $BATCH_SIZE; it must be at least 1."
[[ $STEPS =~ ^[1-9][0-9]*$ && $STEPS != 1 ]] || usage "STEPS is $STEPS; it must be at least 2."
case $recipe in
'' | tensorwise | rowwise | rowwise_with_gw_hp | mxfp8) ;;
*) usage "FLOAT8_RECIPE is $recipe; there are tensorwise, rowwise, rowwise_with_gw_hp and mxfp8." ;;
esac
log_every=$((STEPS < 10 ? STEPS : 10))
toml=torchtitan/models/llama3/train_configs/llama3_8b.toml

# Each trainer takes a recipe, which is empty for bf16, and then the user's flags.
torchtitan_with_recipes() {
    cd "$TORCHTITAN_ROOT"
    PYTHONPATH=$here/torchtitan${PYTHONPATH:+:$PYTHONPATH} FLOAT8_RECIPE=$1 MODULE=orthic_recipe \
        CONFIG=llama3_8b ./run_train.sh "${@:2}"
}

torchtitan_with_toml() {
    cd "$TORCHTITAN_ROOT"
    CONFIG_FILE=$toml ./run_train.sh --training.steps "$STEPS" \
        --training.local_batch_size "$BATCH_SIZE" --metrics.log_freq "$log_every" \
        --compile.enable --profiling.no-enable_profiling \
        ${1:+--model.converters quantize.linear.float8 --quantize.linear.float8.recipe_name "$1"} \
        "${@:2}"
}

# Eight passes a step, so that the optimizer has the share that it has on eight GPUs.
own_script() {
    local precision=${1:+float8_$1}
    "$python" "$here/../examples/train.py" --config "$here/float8_training.yaml" \
        --precision "${precision:-bf16}" --num_iterations "$STEPS" --log_every "$log_every" \
        --device_batch_size "$BATCH_SIZE" --batch_size $((8 * BATCH_SIZE)) "${@:2}"
}

own_command() {
    local config=(--config llama3_debug)
    [[ " ${*:2}" != *" --config"* ]] || config=()
    local precision=${1:+,float8_$1}
    [ "$1" != mxfp8 ] || precision=,mxfp8
    "$orthic" bench train ${config[@]+"${config[@]}"} --precision "bf16$precision" "${@:2}"
}

if [ -n "${TORCHTITAN_ROOT:-}" ]; then
    [ -x "$TORCHTITAN_ROOT/run_train.sh" ] || usage "$TORCHTITAN_ROOT has no run_train.sh."
    trainer=torchtitan_with_recipes
    [ ! -f "$TORCHTITAN_ROOT/$toml" ] || trainer=torchtitan_with_toml
    [ "$trainer $recipe" != "torchtitan_with_toml mxfp8" ] || usage "mxfp8 needs torchtitan 0.3.0."
elif "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' 2>/dev/null; then
    trainer=own_script
    [ "$recipe" != mxfp8 ] || usage "On a GPU mxfp8 needs TORCHTITAN_ROOT: Orthic only emulates it."
else
    echo "$python has no PyTorch that sees a GPU, so this runs on the CPU, which emulates float8." >&2
    trainer=own_command
fi
# The own script prints its two result lines itself, so it can do without the command.
command -v "$orthic" >/dev/null || [ $trainer = own_script ] ||
    usage "The command $orthic is missing; run make first."

folder=${LOG_DIR:-float8-benchmark-$(date +%Y%m%d-%H%M%S)}
mkdir -p "$folder"
logged() {
    if ! "$trainer" "${@:2}" 2>&1 | tee "$folder/$1.log"; then
        echo "The run in $1 failed; its log is $folder/$1.log" >&2
        exit 1
    fi
}

# The recipe runs first: if the trainer lacks it, no time is lost.
[ -z "$recipe" ] || logged "$recipe" "$recipe" "$@"
[[ -n $recipe && $trainer = own_command ]] || logged bf16 "" "$@"
echo "The logs are in $folder" >&2
if [ $trainer != own_command ] && command -v "$orthic" >/dev/null; then
    "$orthic" report "$folder/bf16.log" ${recipe:+"$folder/$recipe.log"}
fi
