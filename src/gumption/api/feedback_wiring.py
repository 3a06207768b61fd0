"""Builds the loop of a run whose reward is learned."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from gumption.algorithms.wrappers.preferences import Preferred
from gumption.algorithms.wrappers.successes import Exemplified
from gumption.api.feedback import EARLIER, PERSON, SCRIPTED, SUCCESSES
from gumption.api.wiring import Wiring, build_evaluator
from gumption.core.protocols import Agent
from gumption.core.records import Tree
from gumption.feedback.scripted import Script
from gumption.run.answers import Answers
from gumption.run.decider import Decider
from gumption.run.folder import ANSWERS, RunFolder
from gumption.run.result import Result
from gumption.run.tutor import LONGEST_EPISODE, Tutor


class FeedbackWiring(Wiring):
    def dressed(self) -> Agent:
        plan, spec, agent = self.record.feedback, self.record.spec, super().dressed()
        assert plan is not None
        if plan.kind != SUCCESSES:
            return Preferred.around(agent, spec)
        gamma = self.record.settings.get("gamma", 0.0)
        return replace(Exemplified.around(agent, spec), examples=plan.size, gamma=gamma)

    def start(self, policy: Tree = None) -> None:
        collector: Any = self.loop.collector
        collector.start(policy)
        if self.record.feedback and self.record.feedback.kind == SUCCESSES:
            state = collector.get_state()
            own = state.agent.own._replace(examples=self.means.lesson.guide)
            collector.set_state(state._replace(agent=state.agent._replace(own=own)))

    def run_to_end(self, folder: RunFolder) -> Result:
        record, plan, simulator = self.record, self.record.feedback, self.simulator
        assert plan is not None and simulator is not None
        collector: Any = self.loop.collector
        answers, asker = Answers(folder.path / ANSWERS), None
        with contextlib.ExitStack() as stack:
            if plan.kind == PERSON:
                from gumption.feedback.person import Person

                person = Person(simulator.recipe, record.spec, plan.size, plan.clip_steps)
                asker = stack.enter_context(person)
            elif plan.kind == SCRIPTED:
                script: Any = Script(
                    self.means.lesson.guide, build_evaluator(simulator, self.agent)
                )
                asker = script
            elif plan.kind == EARLIER and len(answers) < plan.size:
                answers.copy_from(Answers(Path(plan.source) / ANSWERS), plan.size)
            if plan.kind != SUCCESSES:
                decider, horizon = (
                    Decider(collector.agent, record.spec),
                    simulator.limit or LONGEST_EPISODE,
                )
                informed = record.started_from is not None
                self.loop.errand = Tutor(
                    collector, decider, plan, answers, asker, horizon, informed
                )
            return super().run_to_end(folder)

    def finish(self, folder: RunFolder, result: Result) -> Result:
        tutor = self.loop.errand
        return (
            replace(result, answers=tutor.answers.usable()) if isinstance(tutor, Tutor) else result
        )
