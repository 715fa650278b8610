"""Times mctx's Gumbel search on some hash trees at once, compile time left out. Prints [median seconds, depth].

Usage: mctx_tree.py SIMULATIONS hash|network TREES
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mctx

ACTIONS = 8
ROUNDS = 10

# From a batch of states to their logits and values.
Evaluator = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


def child(state: jax.Array, action: jax.Array) -> jax.Array:
    bits = state * ACTIONS + action.astype(jnp.uint32) + 1
    bits = (bits ^ bits >> 16) * jnp.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * jnp.uint32(0x846CA68B)
    return bits ^ bits >> 16


def hashed(states: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.zeros((len(states), ACTIONS)), (states >> 8).astype(jnp.float32) / 2**24


def network() -> Evaluator:
    shapes = [(32, 256), (256, 256), (256, ACTIONS + 1)]
    first, second, last = (jax.random.normal(jax.random.key(n), s) / s[0] ** 0.5 for n, s in enumerate(shapes))

    def evaluate(states: jax.Array) -> tuple[jax.Array, jax.Array]:
        signs = (states[:, None] >> jnp.arange(32, dtype=jnp.uint32) & 1).astype(jnp.float32) * 2 - 1
        rows = jax.nn.relu(jax.nn.relu(signs @ first) @ second) @ last
        return rows[:, :ACTIONS], jax.nn.sigmoid(rows[:, ACTIONS])

    return evaluate


def searcher(evaluate: Evaluator, simulations: int) -> Callable[[jax.Array], Any]:
    def step(_params: None, _key: jax.Array, action: jax.Array, state: jax.Array) -> tuple[Any, jax.Array]:
        state = child(state, action)
        logits, value = evaluate(state)
        reward, discount = jnp.zeros_like(value), jnp.ones_like(value)
        output = mctx.RecurrentFnOutput(reward=reward, discount=discount, prior_logits=logits, value=value)
        return output, state

    def search(state: jax.Array) -> Any:
        logits, value = evaluate(state)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        # The root's evaluation is the first simulation.
        return mctx.gumbel_muzero_policy(None, jax.random.key(0), root, step, simulations - 1)

    compiled: Callable[[jax.Array], Any] = jax.jit(search)
    return compiled


def main() -> None:
    search = searcher(network() if sys.argv[2] == "network" else hashed, int(sys.argv[1]))
    times, trees = [], int(sys.argv[3])
    for root in range(ROUNDS + 1):
        state = jnp.arange(root * trees, (root + 1) * trees, dtype=jnp.uint32)
        started = time.perf_counter()
        output = jax.block_until_ready(search(state))
        times.append(time.perf_counter() - started)
    depths = [0]
    for parent in output.search_tree.parents[0].tolist()[1:]:
        depths.append(depths[parent] + 1)
    print(json.dumps([statistics.median(times[1:]), max(depths)]))


if __name__ == "__main__":
    main()
