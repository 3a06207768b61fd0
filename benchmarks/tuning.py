"""What `tune` gains over the defaults on fresh seeds, with its usual 20 trials."""

from statistics import fmean

from harness import GUMPTION, measure, print_table

CASES = [
    ("Acrobot-v1", "a2c", 100_000),
    ("Pendulum-v1", "a2c", 100_000),
    ("Pendulum-v1", "ppo", 30_000),
    ("CartPole-v1", "pqn", 10_000),
]


def main() -> None:
    rows: list[list[object]] = []
    for env, algo, steps in CASES:
        tuned = measure(*GUMPTION, "tune", env, "--algo", algo, "--steps", steps, "--json")
        means = [f"{fmean(tuned[key]):,.0f}" for key in ("default_returns", "winner_returns")]
        lead = " to ".join(f"{end:,.0f}" for end in tuned["lead_interval"] or ())
        kept = "The winner" if tuned["chosen"] else "The defaults"
        rows.append([env, algo, f"{steps:,}", *means, lead, kept, round(tuned["seconds"])])
    print_table(["Task", "", "Steps", "Defaults", "Winner", "Lead", "File holds", "Seconds"], rows)


if __name__ == "__main__":
    main()
