"""The run folder: its record, policies, checkpoint and log."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from gumption.core.errors import InputError
from gumption.core.records import Tree
from gumption.core.spec import Spec
from gumption.run import storage
from gumption.run.shelf import Shelf
from gumption.run.trees import Tensors, to_tensors

RECORD, SETTINGS, METRICS, RESULT = "run.json", "settings.toml", "metrics.jsonl", "result.json"
CHECKPOINT, BLOCKS, LOCK = "checkpoint.safetensors", "replay", ".gumption.lock"
POLICIES = {"best": "policy.safetensors", "last": "last.safetensors"}


@dataclass(frozen=True, kw_only=True)
class Record:
    """All that defines a run."""

    env: str
    env_reference: str | None
    env_args: dict[str, Any]
    max_episode_steps: int | None
    single_instance: bool
    backend: str
    algo: str
    own_algo: bool
    settings: dict[str, Any]
    survey_due: int
    """Steps of random play that are still to decide the history."""
    started_from: str | None
    seed: int
    steps: int | None
    time: float | None
    stop_at: float | None
    eval_episodes: int | None
    checkpoint_every: float
    versions: dict[str, str]
    spec: Spec


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.shelf = Shelf(self.path / BLOCKS)

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a new folder.")
        if (self.path / RECORD).exists():
            raise InputError(
                f"{self.path} already holds a run, which is never overwritten. Give --out "
                f"another folder, or carry on with: gumption resume {self.path}"
            )
        # The record is written last, so a start that was killed leaves a lock and no log.
        abandoned = (self.path / LOCK).exists() and not (self.path / METRICS).exists()
        for name in (SETTINGS, METRICS, RESULT, CHECKPOINT, BLOCKS, *POLICIES.values()):
            if (self.path / name).exists() and not abandoned:
                raise InputError(f"{self.path} already has a {name}. Give --out another folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when this process ends, however it ends."""
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {self.path}: {error.strerror}. Use another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def write_record(self, record: Record) -> None:
        storage.write_text(self.path / SETTINGS, tomli_w.dumps(record.settings))
        storage.write_json(self.path / RECORD, vars(record) | {"spec": record.spec.to_json()})

    def read_record(self) -> Record:
        if not (self.path / RECORD).is_file():
            cause = f"has no {RECORD}" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {cause}. Give the folder that `train` made.")
        stored = storage.read_json(self.path / RECORD)
        try:
            return Record(spec=Spec.from_json(stored.pop("spec")), **stored)
        except (KeyError, TypeError, ValueError) as error:
            raise storage.damaged(self.path / RECORD, repr(error)) from None

    def write_policy(self, which: str, policy: Tree, facts: dict[str, Any]) -> None:
        storage.write_tensors(self.path / POLICIES[which], to_tensors("policy", policy), facts)

    def read_policy(self, which: str) -> tuple[Tensors, dict[str, Any]]:
        if which not in POLICIES:
            raise InputError(f"which must be 'best' or 'last', not {which!r}.")
        return storage.read_tensors(self.path / POLICIES[which])

    def write_checkpoint(self, tensors: Tensors, facts: dict[str, Any]) -> None:
        log = self.path / METRICS
        logged = log.stat().st_size if log.exists() else 0
        storage.write_tensors(self.path / CHECKPOINT, tensors, facts | {"logged_bytes": logged})
        self.shelf.tidy()

    def read_checkpoint(self) -> tuple[Tensors, dict[str, Any]]:
        return storage.read_tensors(self.path / CHECKPOINT)

    def rewind(self, checkpoint_facts: dict[str, Any]) -> None:
        """Drop what was written after a checkpoint, since it is about to happen again."""
        log = self.path / METRICS
        if log.exists() and log.stat().st_size > checkpoint_facts["logged_bytes"]:
            os.truncate(log, checkpoint_facts["logged_bytes"])
        (self.path / RESULT).unlink(missing_ok=True)

    def log(self, row: dict[str, Any]) -> None:
        try:
            with (self.path / METRICS).open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise storage.cannot_write(self.path / METRICS, error) from None

    def read_log(self) -> list[dict[str, Any]]:
        log = self.path / METRICS
        try:
            return list(map(json.loads, log.read_bytes().splitlines())) if log.exists() else []
        except ValueError as error:
            raise storage.damaged(log, error) from None

    def write_result(self, result: dict[str, Any]) -> None:
        storage.write_json(self.path / RESULT, result)

    def read_result(self) -> dict[str, Any] | None:
        return storage.read_json(self.path / RESULT) if (self.path / RESULT).exists() else None
