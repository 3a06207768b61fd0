"""What the pools share: how jobs are scheduled, followed, cancelled and retried."""

import contextlib
import signal
import time
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from gumption.core.errors import GumptionError, Stopped
from gumption.core.system.processes import portable
from gumption.core.system.signals import stop_if_signalled
from gumption.training.report import STOP, Answer, OnReport, Report, read_metrics

POLL_SECONDS = 0.25
MOST_TRIES = 3


class Job(Protocol):
    @property
    def path(self) -> Path: ...

    def __call__(self, path: Path, on_report: OnReport) -> None:
        """Starts or resumes the run in `path`, which on another machine is a copy of its folder."""


class Cancelled(GumptionError):
    """The job was told to stop, and has saved itself."""


class Lost(GumptionError):
    """The job's process or machine went away."""


class Reply(NamedTuple):
    """What a job is told in answer to its reports."""

    cancel: bool = False
    """Whether to save and leave the run unfinished."""
    stop: bool = False
    """Whether to end training, and finish as usual."""
    metrics: Mapping[str, float] = {}

    @classmethod
    def of(cls, answer: Answer, cancel: bool = False) -> "Reply":
        metrics = read_metrics(answer) if isinstance(answer, Mapping) else {}
        return cls(cancel, answer is STOP, metrics)

    def then(self, later: "Reply") -> "Reply":
        metrics = {**self.metrics, **later.metrics}
        return Reply(self.cancel or later.cancel, self.stop or later.stop, metrics)


JobListener = Callable[[Job, Report], Reply]
Sender = Callable[[list[Report]], Reply]
JobOutcome = tuple[Job, Exception | None]


class Pool(contextlib.ExitStack):
    """A context manager whose exit stops and saves the running jobs."""

    slots: int
    where: str

    @property
    def has_news(self) -> bool:
        """False only if `poll` is known to have nothing to deliver yet."""
        return True

    @abstractmethod
    def start(self, job: Job) -> None: ...

    @abstractmethod
    def poll(self, listener: JobListener) -> JobOutcome | None:
        """Waits a moment for reports, and returns a job if one has ended."""

    def run(
        self,
        next_job: Callable[[], Job | None],
        listener: JobListener,
        started: int = 0,
        is_optional: bool = False,
    ) -> Iterator[JobOutcome]:
        """Yields each job as it ends. `next_job` is called whenever there is room.

        `started` counts the jobs that the caller has already given to `start`. A job that keeps
        losing its process is an error, unless it `is_optional`.
        """
        running, tries = started, Counter[Path]()
        again: deque[Job] = deque()
        while True:
            stop_if_signalled()
            while running < self.slots and (job := again.popleft() if again else next_job()):
                self.start(job)
                running, tries[job.path] = running + 1, tries[job.path] + 1
            if not running:
                return
            if not (outcome := self.poll(listener)):
                continue
            running, (job, error) = running - 1, outcome
            if not isinstance(error, Lost):
                yield outcome
            elif tries[job.path] < MOST_TRIES:
                again.append(job)
            elif is_optional:
                yield outcome
            else:
                raise GumptionError(
                    f"{job.path} lost its process {MOST_TRIES} times ({error}). The environment "
                    "probably crashes, or memory ran out. What has finished is kept."
                )


class ThisProcess(Pool):
    slots, where = 1, "one at a time"

    def start(self, job: Job) -> None:
        self._job = job

    def poll(self, listener: JobListener) -> JobOutcome:
        job = self._job
        error = attempt(job, job.path, lambda reports: deliver(job, reports, listener), interval=0)
        stop_if_signalled()
        return job, error


def deliver(job: Job, reports: list[Report], listener: JobListener) -> Reply:
    reply = Reply()
    for report in reports:
        reply = reply if reply.cancel else reply.then(listener(job, report))
    return reply


def attempt(job: Job, path: Path, send: Sender, interval: float = POLL_SECONDS) -> Exception | None:
    """Runs a job, and returns its error. Reports without a row are sent once in `interval`."""
    reports: list[Report] = []
    sent_at, reply, is_sending = 0.0, Reply(), False

    def on_report(report: Report) -> Answer:
        nonlocal reports, sent_at, reply, is_sending
        reports.append(report)
        if not report.row and time.monotonic() - sent_at < interval:
            return None
        is_sending = True
        reply, reports, sent_at, is_sending = send(reports), [], time.monotonic(), False
        if reply.cancel:
            raise Stopped(signal.SIGTERM)
        return STOP if reply.stop else reply.metrics

    try:
        job(path, on_report)
    except Stopped:
        if is_sending and not interval:  # the user's callback raised it, in this process
            raise
        return Cancelled() if reply.cancel else Lost("it was sent a signal")
    except Exception as error:
        return error
    send(reports)
    return None


def attempt_elsewhere(load: Callable[[], Job], path: Path | None, send: Sender) -> Exception | None:
    """As `attempt`, with an error that can be pickled. Loading runs the user's imports."""
    try:
        job = load()
    except Exception as failure:
        return portable(failure)
    error = attempt(job, path or job.path, send)
    return error and portable(error)
