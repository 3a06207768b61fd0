"""What is learned in a budget of steps, on every seed. Arguments name groups to run."""

import sys
from statistics import median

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
        "Acrobot-v1 --algo es",
        "Acrobot-v1 --algo cem",
        "CartPole-v1 --algo annealing",
    ],
    "cheetah": ["HalfCheetah-v5 --algo simba --steps 100000"],
    "motors": [
        f"{task} --steps 200000{options}"
        for task in ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
        for options in ("", " --algo ppo")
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


def main(groups: list[str]) -> None:
    for group in groups:
        rows: list[list[object]] = []
        for line in GROUPS[group]:
            env, dashes, rest = line.partition(" --")
            runs = [train_and_score(env, seed, *(dashes + rest).split()) for seed in SEEDS]
            scores = ", ".join(f"{run['score']:,.4g}" for run in runs)
            random, seconds = (
                median(run[key] for run in runs) for key in ("random_return_mean", "seconds")
            )
            name = f"`{line.rpartition('/')[2]}`"
            rows.append([name, f"{runs[0]['steps']:,}", f"{random:,.4g}", scores, f"{seconds:.0f}"])
            print(*rows[-1], sep="; ", flush=True)
        print_table(["`gumption train`", "Steps", "Random", "Return", "Seconds"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(GROUPS))
