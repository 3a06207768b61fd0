"""Steps environments from Python, between compiled calls to act and to learn.

It can pause and be saved after any step, so a slow simulator never loses a rollout.
"""

import time

import jax
import numpy as np
from jaxtyping import Array

from gumption.core.errors import Diverged, LaneFault
from gumption.core.observations import empty_obs
from gumption.core.protocols import Agent, PythonEnvs
from gumption.core.records import Action, Obs, Rollout, Transition, Tree
from gumption.core.spec import Spec
from gumption.run.collector import Collector, Position
from gumption.run.journal import Journal
from gumption.run.randomness import Purpose, derive_key
from gumption.run.trees import Tensors, from_tensors, to_tensors


class PythonCollector(Collector):
    def __init__(
        self, agent: Agent, envs: PythonEnvs, spec: Spec, seed: int, iterations: int
    ) -> None:
        super().__init__(agent, spec, seed, iterations)
        self._envs = envs
        self._lanes = list(range(agent.num_envs))
        self._journal = Journal(spec, seed, agent.num_envs)
        self._column_shapes, self._transition = jax.tree.flatten(self.rollout_shapes.steps)
        self._act = jax.jit(self._flat_act)
        self._learn = jax.jit(self._flat_learn, donate_argnums=0)

    @property
    def steps(self) -> int:
        return super().steps + self._cursor * self.agent.num_envs

    @property
    def between_episodes(self) -> bool:
        return bool(self._first.all())

    def start(self) -> None:
        super().start()
        self._clear_lanes()

    def advance(self, until: int, seconds: float, pause_between_episodes: bool = False) -> None:
        deadline = time.perf_counter() + seconds
        while self.iteration < until:
            try:
                self._step()
            except LaneFault as fault:
                raise fault.at(self.steps + fault.lane + 1) from None
            if self._cursor == self.agent.rollout_steps:
                self._finish_iteration()
            if time.perf_counter() > deadline or (pause_between_episodes and self.between_episodes):
                break

    def snapshot(self) -> Tensors:
        host = to_tensors("collector", self._host_state())
        return super().snapshot() | host | self._journal.snapshot()

    def restore(self, tensors: Tensors) -> bool:
        super().restore(tensors)
        self._clear_lanes()
        stored = from_tensors("collector", self._host_state(), tensors)
        host = jax.tree.map(np.array, stored)
        self._cursor, self._obs, self._first = int(host["cursor"]), host["obs"], host["first"]
        self._carry, self._start_carry = host["carry"], host["rollout"].start_carry
        self._columns = jax.tree.leaves(host["rollout"].steps)
        self._journal.restore(tensors)
        lost = [
            lane
            for lane in self._lanes
            if not self._first[lane] and not self._journal.replay(self._envs, lane, self._obs)
        ]
        # An episode that cannot be rebuilt ends here, as if by a time limit.
        self._first[lost] = True
        if self._cursor:
            host["rollout"].steps.truncated[self._cursor - 1, lost] = True
        return not lost

    def _clear_lanes(self) -> None:
        self._obs = empty_obs(self.spec, self.agent.num_envs)
        self._first = np.ones(self.agent.num_envs, bool)
        """The lanes that are reset before the next step."""
        self._carry = jax.tree.map(
            lambda like: np.zeros(like.shape, like.dtype), self.rollout_shapes.start_carry
        )
        self._begin_rollout()

    def _begin_rollout(self) -> None:
        # New arrays each time: the learner may still be reading the last ones.
        self._columns = [np.zeros(like.shape, like.dtype) for like in self._column_shapes]
        self._cursor, self._start_carry = 0, self._carry

    def _host_state(self) -> dict[str, Tree]:
        steps = jax.tree.unflatten(self._transition, self._columns)
        return {
            "cursor": np.array(self._cursor, np.int64),
            "obs": self._obs,
            "first": self._first,
            "carry": self._carry,
            "rollout": Rollout(steps, self._start_carry),
        }

    def _step(self) -> None:
        """Nothing is recorded until the environments have answered, in case they never do."""
        obs, first = self._obs, self._first
        fresh = first.nonzero()[0].tolist()
        if fresh:
            starts = self._envs.reset(fresh, self._journal.next_seeds(fresh))
            for column, start in zip(jax.tree.leaves(obs), jax.tree.leaves(starts), strict=True):
                column[fresh] = start
        carry, action, extras = self._act(
            self.leaves, self._carry, obs, first, self.position(self._cursor)
        )
        action = Action(np.asarray(action.choices), np.asarray(action.values))
        if action.values.size and not np.isfinite(action.values).all():
            raise Diverged(self.steps)
        outcome = self._envs.step(self._lanes, action)

        next_obs, reward, terminated, truncated = outcome
        step = Transition(obs, first, action, reward, next_obs, terminated, truncated, extras)
        for column, value in zip(self._columns, jax.tree.leaves(step), strict=True):
            column[self._cursor] = value
        self._journal.begin(fresh)
        self._journal.add(action, outcome)
        self._obs, self._first, self._carry = next_obs, step.ended, carry
        self._cursor += 1

    def _finish_iteration(self) -> None:
        self.whole = False
        self.leaves = self._learn(self.leaves, self._columns, self._start_carry, self.position())
        self.iteration += 1
        self._begin_rollout()
        self.whole = True

    def _flat_act(
        self, leaves: list[Array], carry: Tree, obs: Obs, first: Array, position: Array
    ) -> tuple[Tree, Action, Tree]:
        at = Position(*position)
        key = jax.random.fold_in(derive_key(at.seed, Purpose.ACT, at.iteration), at.step)
        policy = self.agent.policy(self.unflatten(leaves).agent)
        return self.act(policy, carry, obs, first, key, at)

    def _flat_learn(
        self, leaves: list[Array], columns: list[Array], start_carry: Tree, position: Array
    ) -> list[Array]:
        rollout = Rollout(jax.tree.unflatten(self._transition, columns), start_carry)
        return jax.tree.leaves(self.learn(self.unflatten(leaves), rollout, Position(*position)))
