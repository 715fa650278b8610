#!/usr/bin/env bash
# Fuzzes each reader, or those named, for ten minutes. It needs `cargo install --locked cargo-fuzz`, and no nightly compiler.
set -euo pipefail
cd "$(dirname "$0")"
[ $# -gt 0 ] || set -- pddl scene log spec stored
tasks=../fixtures/tasks samples=../cli/tests/version-1

cp ../Cargo.lock .
mkdir -p corpus/{pddl,scene,log,spec,stored}
cp $tasks/tray.pddl $samples/task.pddl ../graph/tests/pantry.bddl corpus/pddl
cp ../cli/tests/version-2/task.pddl corpus/pddl/shelf
cat $tasks/stacking.pddl $tasks/stacking-7.pddl >corpus/pddl/stacking
cp seeds/*.pddl corpus/pddl
cp seeds/*.json $tasks/{stacking-3,boxes}.json corpus/scene
cp $samples/episodes.jsonl corpus/log
cp ../cli/tests/version-5/episodes.jsonl corpus/log/scenes
cp ../benches/studies/{verify,delay,width}.toml $samples/spec.toml corpus/spec
cp $samples/demonstrations corpus/stored
for kind in value policy verifier; do cp $samples/$kind/manifest.json corpus/stored/$kind; done

for target in "$@"; do
    cargo fuzz run --fuzz-dir . --sanitizer none "$target" -- -max_total_time=600 -timeout=20
done
