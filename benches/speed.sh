#!/usr/bin/env bash
# Times subgoal beside its peers, for docs/results.md. Run nothing else meanwhile. It needs Linux and Python 3.
#
# Usage: benches/speed.sh DOMAIN SMALL_PROBLEM LARGE_PROBLEM [CLASSICAL_FOLDER]
#
# A network is trained on the small problem and timed on the large one. The folder holds deterministic tasks for
# Fast Downward, as peers/fast_downward.py describes. These variables are optional:
#
#   JOBS    how many of the deterministic tasks run at a time
#   PLOT    a file for the plot of latency against K, and of throughput against the number of searches
#   UNSEEN  a folder of the domain's problems, small enough to prove, on which to measure the network's error
#   SCENES  a folder with domain.pddl and JSON scenes of rising size
set -euo pipefail
[ $# -ge 3 ] || { sed -n '4s/# //p' "$0" >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
subgoal=$target/release/subgoal examples=$target/release/examples python=$target/peers/bin/python

cargo build --manifest-path "$root/Cargo.toml" --release --bin subgoal --example speed --example value_error
[ -x "$python" ] || python3 -m venv "$target/peers"
"$python" -m pip install --quiet -r "$root/benches/peers/requirements.txt"
data=$(mktemp -d)
trap 'rm -r "$data"' EXIT

taskset -c 0 "$examples/speed" tree --python "$python"
taskset -c 0,1 "$examples/speed" trees --python "$python"
"$subgoal" collect "$1" "$2" --episodes 1000 --out "$data/log.jsonl"
"$subgoal" train value "$data/log.jsonl" --domain "$1" --out "$data/model"
[ -z "${UNSEEN:-}" ] || "$examples/value_error" "$data/model" "$1" "$UNSEEN"/*.pddl
"$examples/speed" task "$1" "$3" --model "$data/model"
[ -z "${SCENES:-}" ] || "$python" "$root/benches/scenes.py" "$subgoal" "$SCENES"
"$subgoal" profile tote-packing --widths 1,32 --threads 1
"$subgoal" profile "$1" "$3" --model "$data/model" --widths 1,2,5,16,32 --searches 1,2,16,64 --budget 256 --repeats 5 \
    ${PLOT:+--plot "$PLOT" --force}
"$python" "$root/benches/long_tasks.py" "$subgoal"
"$python" -m pip install --quiet "$root/python"
taskset -c 0 "$python" "$root/benches/peers/python_rates.py" "$subgoal" "$1" "$3"
[ $# -lt 4 ] || "$python" "$root/benches/peers/fast_downward.py" "$subgoal" "$4" --jobs "${JOBS:-1}"
