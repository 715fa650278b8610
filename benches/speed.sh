#!/usr/bin/env bash
# Times subgoal beside its peers, for docs/results.md. Run nothing else meanwhile. It needs Linux and Python 3.
#
# Usage: benches/speed.sh DOMAIN SMALL_PROBLEM LARGE_PROBLEM [CLASSICAL_FOLDER]
#
# A network is trained on the small problem and timed on the large one. The folder holds deterministic tasks for
# Fast Downward, as peers/fast_downward.py describes. These variables are optional:
#
#   JOBS    how many of the deterministic tasks run at a time
#   UNSEEN  a folder of the domain's problems, small enough to prove, on which to measure the networks' errors
#   SCENES  a folder with domain.pddl and JSON scenes of rising size
set -euo pipefail
[ $# -ge 3 ] || { sed -n '4s/# //p' "$0" >&2; exit 2; }
release=55f70a3
root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
subgoal=$target/release/subgoal examples=$target/release/examples python=$target/peers/bin/python
released=$target/$release/bin/subgoal

# It shares the built dependencies, and so comes before today's command, which takes its place in that folder.
[ -x "$released" ] ||
    cargo install --locked --git "file://$root" --rev $release --target-dir "$target" --root "$target/$release" subgoal
cargo build --manifest-path "$root/Cargo.toml" --release --bin subgoal --example speed --example value_error
[ -x "$python" ] || python3 -m venv "$target/peers"
"$python" -m pip install --quiet -r "$root/benches/peers/requirements.txt"
data=$(mktemp -d)
trap 'rm -r "$data"' EXIT

taskset -c 0 "$examples/speed" tree --python "$python"
for name in subgoal released; do
    "${!name}" collect "$1" "$2" --episodes 1000 --out "$data/$name.jsonl"
    "${!name}" train value "$data/$name.jsonl" --domain "$1" --out "$data/$name"
    if [ -n "${UNSEEN:-}" ]; then
        echo "The network that $name trained, on $UNSEEN:"
        "$examples/value_error" "$data/$name" "$1" "$UNSEEN"/*.pddl
    fi
done
"$examples/speed" task "$1" "$3" --model "$data/subgoal"
"$python" "$root/benches/peers/release.py" "$subgoal" "$released" --task "$1" "$3" \
    --models "$data/subgoal" "$data/released" ${SCENES:+--scenes "$SCENES"}
"$subgoal" profile tote-packing --widths 1,32 --threads 1
"$python" -m pip install --quiet "$root/python"
taskset -c 0 "$python" "$root/benches/peers/python_rates.py" "$subgoal" "$1" "$3"
[ $# -lt 4 ] || "$python" "$root/benches/peers/fast_downward.py" "$subgoal" "$4" --jobs "${JOBS:-1}"
