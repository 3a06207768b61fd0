"""The settings that gumption and every peer share in the throughput benchmark."""

from dataclasses import dataclass
from pathlib import Path

BLIND_CARTPOLE = f"{Path(__file__).resolve().parent}/tasks/blind_cartpole.py:blind_cartpole"


@dataclass(frozen=True)
class Workload:
    env: str
    num_envs: int
    batch_size: int
    hidden: tuple[int, ...]
    learning_rate: float
    rollout_steps: int
    """Steps in each environment between one round of updates and the next."""
    epochs: int = 1
    warmup_steps: int = 0
    replay_size: int = 100_000
    memory_size: int = 0

    @property
    def atari(self) -> bool:
        return self.env.startswith("ALE/")

    @property
    def updates_per_step(self) -> float:
        replays = self.warmup_steps > 0
        return 1 / self.train_every if replays else self.epochs / self.batch_size

    @property
    def train_every(self) -> int:
        return 4 if self.atari else self.rollout_steps


WORKLOADS = {
    "ppo": Workload("CartPole-v1", 16, 512, (64, 64), 3e-4, rollout_steps=128, epochs=4),
    "dqn": Workload("CartPole-v1", 1, 64, (64, 64), 1e-3, rollout_steps=4, warmup_steps=512),
    "sac": Workload("Pendulum-v1", 1, 256, (256, 256), 3e-4, rollout_steps=1, warmup_steps=256),
    "ppo-atari": Workload("ALE/Pong-v5", 8, 256, (), 2.5e-4, rollout_steps=128, epochs=4),
    "dqn-atari": Workload("ALE/Pong-v5", 8, 32, (), 1e-4, rollout_steps=8, warmup_steps=256),
    "ppo-recurrent": Workload(
        BLIND_CARTPOLE, 16, 512, (64, 64), 3e-4, rollout_steps=128, epochs=4, memory_size=64
    ),
}
