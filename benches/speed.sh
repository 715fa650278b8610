#!/usr/bin/env bash
# Times subgoal beside its peers, for docs/performance.md. Run nothing else meanwhile. It needs Linux and Python 3.
#
# Usage: benches/speed.sh DOMAIN SMALL_PROBLEM LARGE_PROBLEM [CLASSICAL_FOLDER]
#
# A network is trained on the small problem and timed on the large one. The folder holds deterministic tasks for
# Fast Downward, as peers/fast_downward.py describes; set JOBS to run several at a time.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '4s/# //p' "$0" >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
subgoal=$target/release/subgoal speed=$target/release/examples/speed python=$target/peers/bin/python

cargo build --manifest-path "$root/Cargo.toml" --release --workspace --bin subgoal --example speed
[ -x "$python" ] || python3 -m venv "$target/peers"
"$python" -m pip install --quiet -r "$root/benches/peers/requirements.txt"
data=$(mktemp -d)
trap 'rm -r "$data"' EXIT

taskset -c 0 "$speed" tree --python "$python"
"$subgoal" collect "$1" "$2" --episodes 1000 --out "$data/log.jsonl"
"$subgoal" train value "$data/log.jsonl" --domain "$1" --out "$data/model"
"$speed" task "$1" "$3" --model "$data/model"
"$python" -m pip install --quiet "$root/python"
taskset -c 0 "$python" "$root/benches/peers/python_rates.py" "$subgoal" "$1" "$3"
[ $# -lt 4 ] || "$python" "$root/benches/peers/fast_downward.py" "$subgoal" "$4" --jobs "${JOBS:-1}"
