"""Steps per second of Rejax, with its evaluation switched off: ALGO STEPS [SEEDS DEVICES]."""

import json
import sys
import time
from typing import Any

import jax
import rejax
from workloads import WORKLOADS


def build(algo: str, steps: int) -> Any:
    work = WORKLOADS[algo]
    settings: dict[str, Any] = {"num_envs": work.num_envs, "learning_rate": work.learning_rate}
    if algo == "ppo":
        settings |= {
            "num_steps": work.rollout_steps,
            "num_epochs": work.epochs,
            "num_minibatches": work.num_envs * work.rollout_steps // work.batch_size,
            "agent_kwargs": {"hidden_layer_sizes": work.hidden, "activation": "tanh"},
        }
    else:
        settings |= {"batch_size": work.batch_size, "buffer_size": work.replay_size}
        settings |= {"fill_buffer": 0}
    if algo == "dqn":
        # Rejax updates once per step of all its environments, so only this gives 1 update in 4.
        settings |= {"num_envs": work.rollout_steps, "agent_kwargs": {"activation": "relu"}}
    if algo == "sac":
        settings |= {"hidden_layer_sizes": work.hidden}
    trainer = rejax.get_algo(algo).create(
        env=work.env,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        **settings,
    )
    return trainer.replace(eval_callback=lambda *_: ())


def main(algo: str, steps: int, seeds: int = 1, devices: int = 1) -> None:
    jax.config.update("jax_num_cpu_devices", devices)
    trainer, key = build(algo, steps), jax.random.PRNGKey(0)

    def one_seed(key: jax.Array) -> list[jax.Array]:
        return jax.tree.leaves(trainer.train(key))

    program = jax.jit(one_seed)
    if seeds > 1:
        key = jax.random.split(key, (devices, seeds // devices))
        program = jax.pmap(jax.vmap(one_seed))
    ready = time.time()
    train = program.lower(key).compile()
    warm = time.time()
    jax.block_until_ready(train(key))
    speed = seeds * steps / (time.time() - warm)
    print(json.dumps({"ready": ready, "warm": warm, "steps_per_second": speed}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
