#!/usr/bin/env bash
# Checks that the GPU agrees with the processor, and then times both over batches, widths and many searches. It runs in the folder
# that pack.sh builds, and needs only the driver and the libraries of CUDA 13.
#
# Usage: FOLDER/run.sh [DOMAIN PROBLEM --model MODEL_DIR]
#
# It times plug-insertion, and then the task that is given.
set -euo pipefail
folder=$(dirname "$0")
device=$(cat "$folder/device")
programs=$(mktemp -d)
trap 'rm -r "$programs"' EXIT
tar -C "$programs" -xf "$folder/programs.tar.xz"

sweep() {
    local rows=(--widths 1,5,32 --batches 16,64,256,1024 --budget 4096 --repeats 3)
    echo "== $1 on one core"
    "$programs/subgoal" profile "$@" "${rows[@]}" --device cpu --threads 1
    echo "== $1 on all cores"
    "$programs/subgoal" profile "$@" "${rows[@]}" --device cpu
    echo "== $1 on the $device device"
    "$programs/subgoal" profile "$@" "${rows[@]}" --device "$device"
    for own in cpu "$device"; do
        echo "== many searches of $1 on the $own device"
        "$programs/subgoal" profile "$@" --widths 5 --batches 16,64 --searches 1,16,64,256 --budget 512 --repeats 3 --device "$own"
    done
}

[ "$device" != cuda ] || nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
SUBGOAL_DEVICE=$device "$programs/devices" --ignored --nocapture --test-threads 1
sweep plug-insertion --split unseen
[ $# -eq 0 ] || sweep "$@"
