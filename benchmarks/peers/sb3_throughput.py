"""Steps per second of Stable-Baselines3 or SBX: LIBRARY ALGO STEPS THREADS."""

import importlib
import json
import sys
import time
from typing import Any

from workloads import WORKLOADS


def build(library: str, algo: str) -> Any:
    from stable_baselines3.common.env_util import make_vec_env

    work = WORKLOADS[algo]
    settings: dict[str, Any] = {
        "batch_size": work.batch_size,
        "learning_rate": work.learning_rate,
        "policy_kwargs": {"net_arch": list(work.hidden)},
    }
    if algo == "ppo":
        settings |= {"n_steps": work.rollout_steps, "n_epochs": work.epochs}
    else:
        settings |= {
            "train_freq": work.rollout_steps,
            "gradient_steps": 1,
            "learning_starts": work.warmup_steps,
            "buffer_size": work.replay_size,
        }
    module = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    env = make_vec_env(work.env, work.num_envs, seed=0, env_kwargs={"disable_env_checker": True})
    return getattr(module, algo.upper())("MlpPolicy", env, seed=0, **settings)


def main(library: str, algo: str, steps: int, threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)
    model = build(library, algo)
    ready = time.time()
    model.learn(WORKLOADS[algo].warmup_steps + 8)
    warm, warm_steps = time.time(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False)
    speed = (model.num_timesteps - warm_steps) / (time.time() - warm)
    print(json.dumps({"ready": ready, "warm": warm, "steps_per_second": speed}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
