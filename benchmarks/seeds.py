"""Total steps per second of 16 seeds of PPO on CartPole, against one SB3 run and mapped Rejax."""

import argparse
import os
import sys
from statistics import median

from harness import HERE, measure, peer_python, print_table

SEEDS, SB3_STEPS = 16, 61_440
TARGETS = {"SB3": 25, "Rejax": 1.5}


def main(rounds: int) -> None:
    sb3 = [peer_python("sb3"), HERE / "peers/sb3_throughput.py", "sb3", "ppo", SB3_STEPS]
    rejax = [peer_python("rejax"), HERE / "peers/rejax_throughput.py", "ppo", 4 * SB3_STEPS, SEEDS]
    ours = [sys.executable, HERE / "gumption_throughput.py", "compiled", "ppo", 16 * SB3_STEPS]
    commands: dict[str, list[object]] = {
        "SB3, one run, 1 thread": [*sb3, 1],
        "SB3, one run, 2 threads": [*sb3, 2],
        "Rejax, one device": [*rejax, 1],
        "Rejax, a device for each core": [*rejax, len(os.sched_getaffinity(0))],
        "gumption": [*ours, SEEDS],
    }
    speeds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            speeds[name].append(measure(*command)["steps_per_second"])
    print_table(
        ["", "Steps/s", "Each round"],
        [
            [name, f"{median(x):,.0f}", ", ".join(f"{y:,.0f}" for y in x)]
            for name, x in speeds.items()
        ],
    )
    rows: list[list[object]] = []
    for peer, target in TARGETS.items():
        best = max(median(each) for name, each in speeds.items() if name.startswith(peer))
        ratio = median(speeds["gumption"]) / best
        rows.append([peer, f"{ratio:.2f}", target, "met" if ratio >= target else "missed"])
    print_table(["Against", "Ratio", "Target", ""], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    main(parser.parse_args().rounds)
