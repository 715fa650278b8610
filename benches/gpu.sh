#!/usr/bin/env bash
# On a machine with Rust and a GPU: builds the folder of gpu/pack.sh, and runs it.
# Usage: benches/gpu.sh [cuda|metal] [DOMAIN PROBLEM --model MODEL_DIR]
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
"$(dirname "$0")/gpu/pack.sh" "$folder" "${1:-cuda}"
"$folder/run.sh" "${@:2}"
