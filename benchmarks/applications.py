"""Driving, traffic, walking and cost limits. With seed 0, it also draws the manual's figures.

python benchmarks/applications.py NAME... [--seeds 0 1 2]
"""

from pathlib import Path

import pictures
from harness import HERE, Figures, each_seed, score, success, train

DRIVING, RING, WALKER = "gumption/Driving-v0", "gumption/RingRoad-v0", "BipedalWalker-v3"
HIGHWAY, LIMIT = "highway_env:highway-fast-v0", "--cost-limit 10"


def straight(obs: object) -> list[float]:
    return [0.0]


def driving(home: Path, seed: int) -> Figures:
    rule = f"{HERE}/applications.py:straight"
    figures = {"straight": success(rule, 200, f"--env {DRIVING} --seed {1000 * seed}")}
    for name, options in (("default", ""), ("reinforce", "--algo reinforce")):
        run = train(home / name, seed, f"{DRIVING} {options}")
        figures |= {name: success(home / name, 200), f"{name}, seconds": run["seconds"]}
    return figures


def camera(home: Path, seed: int) -> Figures:
    run = train(home, seed, f"{DRIVING} --env-arg camera=true")
    if seed == 0:
        pictures.driving(home)
    return {"finished": success(home, 200), "seconds": run["seconds"]}


def highway(home: Path, seed: int) -> Figures:
    run = train(home, seed, f"{HIGHWAY} --steps 4000 --eval-episodes 0")
    scored = score(home, 50, "--baseline random")
    figures = {"seconds": run["seconds"]}
    for name, each in (("trained", scored), ("random", scored["baseline"])):
        figures |= {
            name: each["return_mean"],
            f"{name}, crashes": each["info"]["crashed"]["at_end"],
        }
    return figures


def ring(home: Path, seed: int) -> Figures:
    """Each policy is scored on the ring that it was trained on."""
    figures = {}
    for length in ("260", "220", "220.0..270.0"):
        run = train(home / length, seed, f"{RING} --env-arg length={length}")
        info = score(home / length, 20)["info"]
        figures |= {
            length: info["flow"]["at_end"],
            f"{length}, collisions": info["collision"]["at_end"],
            f"{length}, seconds": run["seconds"],
        }
    alone = score(home / "260", 20, "--env-arg controlled=false")
    figures["260, humans alone"] = alone["info"]["flow"]["at_end"]
    if seed == 0:
        pictures.ring(home / "260")
    return figures


def walking(home: Path, seed: int) -> Figures:
    run = train(home, seed, f"{WALKER} --algo sac --steps 5e5")
    if seed == 0:
        pictures.walker(home)
    return {"return": score(home, 100)["return_mean"], "seconds": run["seconds"]}


def no_limit(home: Path, seed: int, options: str = "") -> Figures:
    train(home, seed, f"{DRIVING} --env-arg throttle=true {options}")
    scored = score(home, 200, LIMIT)
    return {key: scored[key] for key in ("return_mean", "cost_mean", "violations")}


def safe_ppo(home: Path, seed: int) -> Figures:
    return no_limit(home, seed, LIMIT)


def safe_sac(home: Path, seed: int) -> Figures:
    return no_limit(home, seed, f"{LIMIT} --algo sac")


if __name__ == "__main__":
    each_seed(driving, camera, highway, ring, walking, no_limit, safe_ppo, safe_sac)
