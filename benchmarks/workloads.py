"""The settings that gumption and every peer share in the throughput benchmark."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    env: str
    num_envs: int
    batch_size: int
    hidden: tuple[int, int]
    learning_rate: float
    rollout_steps: int
    """Steps in each environment between one round of updates and the next."""
    epochs: int = 1
    warmup_steps: int = 0
    replay_size: int = 100_000

    @property
    def updates_per_step(self) -> float:
        replays = self.warmup_steps > 0
        return 1 / self.rollout_steps if replays else self.epochs / self.batch_size


WORKLOADS = {
    "ppo": Workload("CartPole-v1", 16, 512, (64, 64), 3e-4, rollout_steps=128, epochs=4),
    "dqn": Workload("CartPole-v1", 1, 64, (64, 64), 1e-3, rollout_steps=4, warmup_steps=512),
    "sac": Workload("Pendulum-v1", 1, 256, (256, 256), 3e-4, rollout_steps=1, warmup_steps=256),
}
