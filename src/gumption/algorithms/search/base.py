"""What the searches share: each lane tries one candidate policy, and a generation ends when
every lane has played a whole episode with its own.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from gumption.core.protocols import Agent
from gumption.core.records import Action, Clock, Metrics, Obs, Rollout, Transition, Tree
from gumption.core.settings import COUNT, WIDTH, Range, setting
from gumption.core.spec import Spec
from gumption.nets.encoder import Encoder
from gumption.nets.heads import Actor

Weights = Float[Array, " weight"]
Candidates = Float[Array, "lane weight"]
Scores = Float[Array, " lane"]


class Policy(NamedTuple):
    encoder: Encoder
    actor: Actor
    candidates: Candidates


class Trials(NamedTuple):
    """Where each lane stands in this generation."""

    begun: Bool[Array, " lane"]
    done: Bool[Array, " lane"]
    steps: Int[Array, " lane"]
    """Spent waiting for an episode to begin, and then spent in it."""
    score: Scores

    @classmethod
    def fresh(cls, lanes: int) -> "Trials":
        no = jnp.zeros(lanes, bool)
        return cls(no, no, jnp.zeros(lanes, jnp.int32), jnp.zeros(lanes))

    def add(self, step: Transition, longest: int) -> "Trials":
        begins = ~self.begun & (step.first | (self.steps >= longest))
        begun, steps = self.begun | begins, jnp.where(begins, 0, self.steps) + 1
        score = self.score + jnp.where(begun & ~self.done, step.reward, 0.0)
        return Trials(begun, self.done | (begun & (step.ended | (steps >= longest))), steps, score)


class State(NamedTuple):
    policy: Policy
    search: Tree
    trials: Trials


@dataclass(frozen=True, kw_only=True)
class SearchAgent(Agent):
    """A subclass gives `start`, `propose` and `revise`, on weights as flat vectors."""

    accepts: ClassVar[str] = "any actions, and masks"

    num_envs: int = setting(64, "Candidates per generation.", Range(2, 65_536))
    rollout_steps: int = setting(10, "Steps between looks at whether all have finished.", COUNT)
    hidden: tuple[int, ...] = setting((16,), "Layer widths; empty for a linear policy.", WIDTH)
    trial_steps: int = setting(1000, "A longer episode is judged on this many steps.", COUNT)

    @classmethod
    def default_steps(cls, spec: Spec) -> int:
        return 5_000_000

    @abstractmethod
    def start(self, weights: Weights) -> Tree:
        """The state of a search that begins at these weights."""

    @abstractmethod
    def propose(self, weights: Weights, search: Tree, key: Array) -> Candidates: ...

    @abstractmethod
    def revise(
        self,
        weights: Weights,
        search: Tree,
        tried: tuple[Candidates, Scores],
        key: Array,
        clock: Clock,
    ) -> tuple[Weights, Tree]:
        """The best guess, and the state of the search, once a generation has been scored."""

    def init(self, spec: Spec, key: Array) -> State:
        actor_key, proposal_key = jax.random.split(key)
        encoder = Encoder.of(spec.observation)
        actor = Actor(encoder.width, self.hidden, spec.actions, actor_key)
        weights, _ = ravel_pytree(actor)
        search = self.start(weights)
        policy = Policy(encoder, actor, self.propose(weights, search, proposal_key))
        return State(policy, search, Trials.fresh(self.num_envs))

    def policy(self, state: State) -> Policy:
        return state.policy

    def adopt(self, state: State, policy: Policy) -> State:
        return State(policy, self.start(ravel_pytree(policy.actor)[0]), state.trials)

    def act(
        self, policy: Policy, carry: Tree, obs: Obs, key: Array, clock: Clock, explore: bool
    ) -> tuple[Tree, Action, Tree]:
        inputs = policy.encoder(obs)
        if not explore:
            return carry, policy.actor.best(inputs, obs.legal), ()
        actors = jax.vmap(ravel_pytree(policy.actor)[1])(policy.candidates[: len(inputs)])
        return carry, jax.vmap(Actor.best)(actors, inputs, obs.legal), ()

    def learn(
        self, state: State, rollout: Rollout, key: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        trials, _ = jax.lax.scan(
            lambda trials, step: (trials.add(step, self.trial_steps), None),
            state.trials,
            rollout.steps,
        )
        policy = state.policy._replace(encoder=state.policy.encoder.observe(rollout.steps.obs))

        def next_generation() -> State:
            revise_key, proposal_key = jax.random.split(key)
            weights, as_actor = ravel_pytree(policy.actor)
            tried = (policy.candidates, trials.score)
            weights, search = self.revise(weights, state.search, tried, revise_key, clock)
            candidates = self.propose(weights, search, proposal_key)
            revised = Policy(policy.encoder, as_actor(weights), candidates)
            return State(revised, search, Trials.fresh(self.num_envs))

        over = trials.done.all()
        state = jax.lax.cond(over, next_generation, lambda: State(policy, state.search, trials))
        return state, {"best_trial": trials.score.max(), "updates": over.astype(jnp.int32)}
