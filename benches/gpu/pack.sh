#!/usr/bin/env bash
# Builds a folder that checks and times a GPU on a machine with no Rust. Building needs no GPU.
#
# Usage: benches/gpu/pack.sh FOLDER [cuda|metal]
#
# For cuda it uses the nvcc on the PATH, and installs one if there is none. The kernels run on an A100 and any later
# card; for an older one, set CUDA_COMPUTE_CAP. The language model is left out, to keep the folder small.
set -euo pipefail
[ $# -ge 1 ] || { sed -n '4s/# //p' "$0" >&2; exit 2; }
mkdir -p "$1"
folder=$(cd "$1" && pwd) device=${2:-cuda}
cd "$(dirname "$0")/../.."
if [ "$device" = cuda ] && ! command -v nvcc >/dev/null; then
    source .ci/cuda-toolkit
fi

built=$(cargo build --locked --release -p subgoal-cli -p subgoal-fixtures --no-default-features \
    --features "subgoal-cli/fixtures,subgoal-cli/$device" --bin subgoal --test devices --message-format json-render-diagnostics)
for name in subgoal devices; do
    strip -o "$folder/$name" "$(grep -oE "\"executable\":\"[^\"]*/$name(-[0-9a-f]+)?\"" <<<"$built" | cut -d '"' -f 4)"
done
# Most of each program is candle's kernels and the shipped models. A window that spans both stores those once.
tar -C "$folder" --remove-files -c subgoal devices | xz --lzma2=preset=1,dict=256MiB >"$folder/programs.tar.xz"
cp benches/gpu/run.sh "$folder"
echo "$device" >"$folder/device"
du -sh "$folder"
