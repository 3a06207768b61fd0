"""The returns reached in a budget of steps, on every seed. Arguments name the groups to run."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

from harness import HERE, SEEDS, print_table, train_and_score
from workloads import BLIND_CARTPOLE

TANK = f"{HERE.parent}/examples/my_env.py:MyEnv"
ARM = f"{HERE.parent}/examples/arm.py:Arm"
GROUPS = {
    "defaults": ["CartPole-v1", "Pendulum-v1", "LunarLander-v3", "MountainCarContinuous-v0", TANK],
    "algorithms": [
        "Acrobot-v1 --algo ppo",
        "Acrobot-v1 --algo a2c",
        "CartPole-v1 --algo reinforce",
        "CartPole-v1 --algo reinforce --set baseline=false",
        "CartPole-v1 --algo dqn",
        "Acrobot-v1 --algo dqn --steps 60000 --set prioritised=true",
        "Acrobot-v1 --algo dqn --steps 60000 --set quantiles=16",
        "Acrobot-v1 --algo pqn",
        "Pendulum-v1 --algo sac --steps 15000",
        "Pendulum-v1 --algo td3 --steps 15000",
        "Pendulum-v1 --algo simba --steps 10000",
        "Pendulum-v1 --algo xqc --steps 10000",
        "Acrobot-v1 --algo es",
        "Acrobot-v1 --algo cem",
        "CartPole-v1 --algo annealing",
    ],
    "cheetah": [f"HalfCheetah-v5 --algo {algo} --steps 100000" for algo in ("xqc", "simba")],
    "motors": [
        f"{task} --steps 200000 --algo {algo}"
        for task in ("Hopper-v5", "HalfCheetah-v5")
        for algo in ("sac", "ppo")
    ],
    "minatar": [
        "minatar-breakout --steps 5e6",
        "minatar-space_invaders --steps 2e6",
    ],
    "images": [
        "minatar-space_invaders --algo ppo --steps 300000",
        "minatar-space_invaders --algo dqn --steps 60000",
        f"{ARM} --algo ppo --steps 100000",
        f"{ARM} --algo sac --steps 20000",
    ],
    # Needs: pip install popgym
    "memory": [
        f"{BLIND_CARTPOLE} --steps 300000 --set history=0",
        f"{BLIND_CARTPOLE} --steps 300000 --set recurrent=true",
        f"{BLIND_CARTPOLE} --steps 300000 --set recurrent=true --algo pqn",
        "popgym:popgym-RepeatPreviousEasy-v0 --steps 300000 --set recurrent=true",
        "popgym:popgym-RepeatPreviousEasy-v0 --steps 300000 --set recurrent=true --algo pqn",
    ],
    # Needs: pip install popgym mo-gymnasium
    "third-party": [
        "popgym:popgym-PositionOnlyCartPoleMedium-v0",
        "popgym:popgym-NoisyPositionOnlyPendulumEasy-v0",
        f"{HERE}/tasks/reservoir.py:reservoir",
    ],
}


def attempt(line: str, seed: int) -> dict[str, Any]:
    env, dashes, rest = line.partition(" --")
    return train_and_score(env, seed, *(dashes + rest).split())


def main(lines: list[str], jobs: int) -> None:
    print_table(["`gumption train`", "Algorithm", "Steps", "Random", "Return", "Seconds"], [])
    with ThreadPoolExecutor(jobs) as pool:
        begun = {line: [pool.submit(attempt, line, seed) for seed in SEEDS] for line in lines}
        for line, futures in begun.items():
            runs = [future.result() for future in futures]
            scores = ", ".join(f"{run['score']:,.4g}" for run in runs)
            random, seconds = (
                median(run[key] for run in runs) for key in ("random_return_mean", "seconds")
            )
            name, algo, steps = line.rpartition("/")[2], runs[0]["algo"], runs[0]["steps"]
            cells = f"`{name}` | {algo} | {steps:,} | {random:,.4g} | {scores} | {seconds:.0f}"
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    given = parser.parse_args()
    main([line for group in given.groups for line in GROUPS[group]], given.jobs)
