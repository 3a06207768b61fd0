"""Pong from pixels with no settings. The target is +15 within a million steps and 90 minutes."""

import sys

from harness import print_table, train_and_score

STEPS = 999_424  # the most whole rollouts within a million

if __name__ == "__main__":
    rows: list[list[object]] = []
    for seed in map(int, sys.argv[1:] or ["0"]):
        run = train_and_score("ALE/Pong-v5", seed, "--steps", STEPS, episodes=30)
        score = "{:.1f} ({:.1f} to {:.1f})".format(run["score"], *run["interval"])
        rows.append([seed, run["algo"], f"{run['steps']:,}", f"{run['seconds'] / 60:.0f}", score])
    print_table(["Seed", "Algorithm", "Steps", "Minutes", "Return over 30 games"], rows)
