"""The methods that the suite compares."""

# Each fixed setting's options for `gumption train`. The best of them is a task's yardstick.
FIXED = {
    "ppo": "--algo ppo",
    "ppo-far": "--algo ppo --set gamma=0.999",
    "ppo-recurrent": "--algo ppo --set recurrent=true",
    "sac": "--algo sac --set train_every=8 --set num_envs=16 --set rollout_steps=16 "
    "--set batch_size=256",
    "xqc": "--algo xqc",
    "dqn": "--algo dqn",
    "pqn": "--algo pqn",
    "es": "--algo es",
    "cem": "--algo cem --set hidden= --set population=32",
    "q-learning": "--algo q-learning",
}
# These need no training, so they are scored once, whatever the seeds and the budget.
UNTRAINED = ("random", "rule")
METHODS = (*UNTRAINED, "default", "baseline", "sb3", *FIXED)
