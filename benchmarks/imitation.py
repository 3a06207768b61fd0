"""Cloning demonstrators who disagree, and DAgger against cloning at an equal number of labels."""

import argparse
import itertools
import tempfile
from pathlib import Path

import hopper_data
from harness import SEEDS, print_table
from tasks.obstacle import Obstacle, left, right

import gumption

CLONE = {"algo": "bc", "holdout": 0, "progress": False}


def disagreeing(scratch: Path) -> None:
    found: dict[str, list[str]] = {"demonstrators": [], "mixture": [], "mse": []}
    for seed in SEEDS:
        data = gumption.record(
            [left, right], scratch / f"sides-{seed}", env=Obstacle, episodes=50, seed=seed
        )
        found["demonstrators"].append(f"{data.return_mean:.0%}")
        for head in ("mixture", "mse"):
            run = gumption.fit(data, head=head, seed=seed, out=scratch / f"{head}-{seed}", **CLONE)
            found[head].append(f"{gumption.eval(run, env=Obstacle, episodes=200).return_mean:.0%}")
    print_table(["", "Success"], [[name, ", ".join(each)] for name, each in found.items()])


def drifting(home: Path, scratch: Path) -> None:
    expert, rows = hopper_data.policies(home)[-1], []
    for episodes, seed in itertools.product((1, 3), SEEDS):
        folder = scratch / f"{episodes}-{seed}"
        data = gumption.record(expert, folder / "data", episodes=episodes, seed=seed)
        asked = gumption.train(
            hopper_data.ENV,
            expert=expert,
            steps=data.steps // 8 * 8,
            seed=seed,
            eval_episodes=0,
            out=folder / "dagger",
            progress=False,
        )
        clone = gumption.fit(data, steps=asked.updates, seed=seed, out=folder / "bc", **CLONE)
        scores = (
            gumption.eval(run, episodes=30, workers=0).return_mean for run in (clone, asked, expert)
        )
        rows.append([seed, data.steps, *(f"{score:,.0f}" for score in scores)])
    print_table(["Seed", "Labels", "Cloning", "DAgger", "The expert"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=Path("runs/hopper"))
    with tempfile.TemporaryDirectory() as folder:
        disagreeing(Path(folder))
        drifting(parser.parse_args().home, Path(folder))
