"""The run folder: its config, policies, checkpoint and log."""

import contextlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import filelock
import tomli_w

from gumption.core.errors import InputError
from gumption.core.mdp import Labels, Model
from gumption.core.records import Tree
from gumption.core.system.files import cannot_write, drafting
from gumption.data.logs.fingerprints import Fingerprints
from gumption.training.config import Json, RunConfig
from gumption.training.evaluate.sample import Sample
from gumption.training.result import Result
from gumption.training.store import links, storage
from gumption.training.store.replay_store import ReplayStore
from gumption.training.store.trees import Tensors, to_tensors

CONFIG_FILE, SETTINGS, METRICS, RESULT = "run.json", "settings.toml", "metrics.jsonl", "result.json"
EVENTS, MODEL, PLOT = "tensorboard", "model.safetensors", "values.png"
CHECKPOINT, BLOCKS, LOCK = "checkpoint.safetensors", "replay", ".gumption.lock"
SAMPLE, SEEDS, SEARCH = "episode.safetensors", "seeds.json", "search.json"
FITTED, ANSWERS, TRAINED, START = "fitted.safetensors", "answers", "model", "start"
EXPERT, BASELINE, INCOMING, CHALLENGER = "expert", "baseline", "incoming", "challenger"
POLICIES = {"best": "policy.safetensors", "last": "last.safetensors"}
FILES = (SETTINGS, METRICS, RESULT, SAMPLE, FITTED, MODEL, PLOT, CHECKPOINT, *POLICIES.values())
SUBFOLDERS = (BLOCKS, ANSWERS, TRAINED, START, EXPERT, BASELINE, INCOMING)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.replay_store = ReplayStore(self.path / BLOCKS)
        self._lock: filelock.BaseFileLock | None = None

    @classmethod
    def create(cls, config: RunConfig, kind: str = "") -> "RunFolder":
        """Makes a new folder under runs/, named for the environment and the algorithm."""
        words = re.findall(r"\w+", f"{config.env} {config.algo.rpartition(':')[2]} {kind}")
        for number in itertools.count(1):
            path = Path("runs") / "-".join([*words, str(number)])
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                if path.parent.is_dir():
                    continue
                raise InputError("runs is not a folder. Give --out another place.") from None
            except OSError as error:
                raise InputError(f"Cannot create {path}: {error.strerror}. Use --out.") from None
            break
        return cls(path)

    @classmethod
    def unused(cls, out: str | os.PathLike[str] | None) -> "RunFolder | None":
        """The folder that `--out` names, if it names one. It may not hold a run."""
        if out is None:
            return None
        (folder := cls(out)).require_unused()
        return folder

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a new folder.")
        if any((self.path / name).exists() for name in (CONFIG_FILE, SEEDS, SEARCH)):
            raise InputError(
                f"{self.path} already holds a run, which is never overwritten. Give --out "
                f"another folder, or carry on with: gumption resume {self.path}"
            )
        # The config is written last, so a start that was killed leaves a lock and no log.
        abandoned = (self.path / LOCK).exists() and not (self.path / METRICS).exists()
        for name in (*FILES, *SUBFOLDERS):
            if (self.path / name).exists() and not abandoned:
                raise InputError(f"{self.path} already has a {name}. Give --out another folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system releases the lock when this process ends, even if it is killed.

        Blocks on the same object may overlap, and the last to end releases the lock.
        """
        lock = self._lock = self._lock or filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            links.require_own_subfolders(self.path, (*SUBFOLDERS, EVENTS))
            links.drop_linked_lock(self.path / LOCK)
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
            links.detach_log(self.path / METRICS)
            self._move_in()
            yield
        finally:
            lock.release()

    def challenger(self, index: int) -> "RunFolder":
        """The run of a candidate that races this folder's own."""
        return RunFolder(self.path / f"{CHALLENGER}-{index}")

    def drop_challengers(self) -> None:
        for path in self.path.glob(f"{CHALLENGER}-[0-9]*"):
            if (path / LOCK).exists():
                shutil.rmtree(path, ignore_errors=True)

    def take_over(self, challenger: "RunFolder") -> None:
        """Replaces this run with a challenger's. After the rename, any later command can finish."""
        shutil.rmtree(self.path / INCOMING, ignore_errors=True)  # what a killed takeover has left
        challenger.path.rename(self.path / INCOMING)
        self._move_in()

    @property
    def current(self) -> "RunFolder":
        """This folder or, while a challenger is taking over, the challenger's complete run."""
        incoming = self.path / INCOMING
        return RunFolder(incoming) if (incoming / CONFIG_FILE).is_file() else self

    def _move_in(self) -> None:
        if (incoming := self.current) is self:
            return
        self.copy_training(incoming, incoming.read_config())
        (incoming.path / CONFIG_FILE).unlink()
        shutil.rmtree(incoming.path)

    def copy_training(self, source: "RunFolder", config: RunConfig) -> None:
        """Replaces the checkpoint, the policies and the log with those of `source`."""
        self.drop_checkpoint()
        blocks = [f"{BLOCKS}/{path.name}" for path in source.path.glob(f"{BLOCKS}/[!.]*")]
        (self.path / METRICS).unlink(missing_ok=True)
        for name in (*blocks, METRICS, CHECKPOINT, *POLICIES.values()):
            if (source.path / name).is_file():
                storage.make_folder((self.path / name).parent)
                with (source.path / name).open("rb") as file, drafting(self.path / name) as copy:
                    shutil.copyfileobj(file, copy)
        self.write_config(config)

    def write_config(self, config: RunConfig) -> None:
        storage.write_text(self.path / SETTINGS, tomli_w.dumps(config.settings))
        storage.write_json(self.path / CONFIG_FILE, config.to_json())

    def read_config(self) -> RunConfig:
        if (self.path / SEARCH).is_file():
            raise InputError(f"{self.path} holds a search. Give one of the runs inside it.")
        if not (self.path / CONFIG_FILE).is_file():
            cause = f"has no {CONFIG_FILE}" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {cause}. Give the folder that `train` made.")
        return storage.read_as(RunConfig.from_json, self.path / CONFIG_FILE)

    def policy_file(self, which: str) -> Path:
        if which not in POLICIES:
            raise InputError(f"which must be 'best' or 'last', not {which!r}.")
        return self.path / POLICIES[which]

    def write_policy(self, which: str, policy: Tree, facts: Json) -> None:
        storage.write_tensors(self.policy_file(which), to_tensors("policy", policy), facts)

    def read_policy(self, which: str) -> tuple[Tensors, Json]:
        return storage.read_tensors(self.policy_file(which))

    def write_checkpoint(self, tensors: Tensors, facts: Json) -> None:
        log = self.path / METRICS
        logged = log.stat().st_size if log.exists() else 0
        storage.write_tensors(self.path / CHECKPOINT, tensors, facts | {"logged_bytes": logged})
        self.replay_store.tidy()

    def read_checkpoint(self) -> tuple[Tensors, Json]:
        return storage.read_tensors(self.path / CHECKPOINT)

    def rewind(self, checkpoint_facts: Json) -> None:
        """Removes what was written after a checkpoint, since the resumed run writes it again."""
        log = self.path / METRICS
        if log.exists() and log.stat().st_size > (size := checkpoint_facts["logged_bytes"]):
            # At the end of a line, since the user's metrics may have lengthened the last row.
            os.truncate(log, size and (log.read_bytes().find(b"\n", size - 1) + 1 or size))
        for name in (RESULT, SAMPLE):
            (self.path / name).unlink(missing_ok=True)

    def read_files(self) -> dict[str, bytes]:
        """The content of every file, for sending the run to another machine."""
        files = (path for path in self.path.rglob("[!.]*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}

    def write_files(self, files: dict[str, bytes]) -> None:
        """Writes in an order that leaves a run that can be resumed, wherever it is interrupted."""
        if CONFIG_FILE not in files:
            return
        last = (CHECKPOINT, CONFIG_FILE, RESULT)
        with self.locked():
            (self.path / RESULT).unlink(missing_ok=True)
            for name in sorted(files, key=lambda name: last.index(name) if name in last else -1):
                storage.make_folder((self.path / name).parent)
                storage.write_bytes(self.path / name, files[name])
            for path in (*self.path.glob(f"{BLOCKS}/*"), *self.path.glob(f"{EVENTS}/*.gumption")):
                if path.relative_to(self.path).as_posix() not in files:
                    path.unlink()

    def drop_checkpoint(self) -> None:
        """Frees the disk space of a run that will never be resumed."""
        (self.path / CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(self.path / BLOCKS, ignore_errors=True)

    def log(self, row: Json) -> None:
        try:
            with (self.path / METRICS).open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise cannot_write(self.path / METRICS, error) from None

    def replace_log(self, rows: Sequence[Json]) -> None:
        storage.write_text(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows))

    def read_log(self) -> list[Json]:
        """A last line that is still being written, or that a kill has cut short, is left out."""
        log = self.path / METRICS
        try:
            lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
            return [json.loads(line) for line in lines if line.strip()]
        except (OSError, ValueError) as error:
            raise storage.damaged(log, error) from None

    def write_model(self, model: Model) -> None:
        arrays = {name: getattr(model, name) for name in Model.ARRAYS}
        storage.write_tensors(self.path / MODEL, arrays, {"grid": model.grid})

    def read_model(self, labels: Labels) -> Model | None:
        """The known model of a run whose model was given as arrays, or else None."""
        if not (self.path / MODEL).exists():
            return None
        arrays, facts = storage.read_tensors(self.path / MODEL)
        return Model(**arrays, labels=labels, grid=facts["grid"] and tuple(facts["grid"]))

    def write_fingerprints(self, logs: Sequence[Fingerprints]) -> None:
        tensors = to_tensors("log", list(logs))
        storage.write_tensors(self.path / FITTED, tensors, {"logs": len(logs)})

    def read_fingerprints(self) -> tuple[Fingerprints, ...]:
        """The row hashes of each log that this run, or one that it started from, learned from."""
        tensors, facts = storage.read_tensors(self.path / FITTED)
        return tuple(
            Fingerprints(*(tensors[f"log/{index}/{name}"] for name in Fingerprints._fields))
            for index in range(facts["logs"])
        )

    def write_sample(self, sample: Sample) -> None:
        arrays = {name: x for name, x in sample._asdict().items() if x is not None}
        storage.write_tensors(self.path / SAMPLE, arrays, {})

    def read_sample(self) -> Sample | None:
        if not (self.path / SAMPLE).exists():
            return None
        return Sample(**storage.read_tensors(self.path / SAMPLE)[0])

    def write_result(self, result: Result) -> None:
        storage.write_json(self.path / RESULT, asdict(result))

    def read_result(self) -> Result | None:
        finished = (self.path / RESULT).exists()
        return storage.read_as(Result.from_json, self.path / RESULT) if finished else None
