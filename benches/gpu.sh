#!/usr/bin/env bash
# On a machine with a GPU: checks that it agrees with the processor, then times both over batches and widths.
# Usage: benches/gpu.sh [cuda|metal]
set -euo pipefail
cd "$(dirname "$0")/.."
device=${1:-cuda}
build=(--release --workspace --features "subgoal/$device")

[ "$device" != cuda ] || nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
SUBGOAL_DEVICE=$device cargo test "${build[@]}" --test devices -- --ignored
cargo build "${build[@]}" --bin subgoal
for where in cpu "$device"; do
    echo "== $where"
    "${CARGO_TARGET_DIR:-target}/release/subgoal" profile plug-insertion --split unseen --device "$where" \
        --widths 1,5,32 --batches 1,16,64,256,1024 --budget 2048
done
