"""The stages of `opsgym train`. A stage that is run again resumes where it stopped."""

import hashlib
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any, TypeVar

from opsgym.api.evaluations import Evaluation
from opsgym.client import Client
from opsgym.errors import InvalidInput
from opsgym.settings import Settings
from opsgym.training.config import GrpoRunConfig, RftRunConfig, RunConfig, SftRunConfig, require_extra
from opsgym.training.folders import DATA, claim_folder
from opsgym.types import Json
from opsgym.validation import parse
from opsgym_cli import config_files
from opsgym_cli.connect import connect
from opsgym_cli.evaluation import models
from opsgym_cli.evaluation.progress import await_evaluation
from opsgym_cli.options import OutputFlags, Server
from opsgym_cli.render import comparisons
from opsgym_cli.render.terminal import say
from opsgym_cli.training import weights
from opsgym_storage.sql.rows import rules_digest

ConfigT = TypeVar("ConfigT", bound=RunConfig)


def training_config(
    config_type: type[ConfigT], env: str, role: str | None, config_file: Path | None, **flags: Any
) -> ConfigT:
    """Validates the flags before any model is loaded."""
    require_extra()
    overrides, options = config_files.read_config(config_file, env), {"role": role} if role else {}
    config = parse(config_type, {"env": env, "config": overrides, "options": options, **flags}, "flags")
    policies = config.environment().policies
    if flags.get("guide") not in (None, *policies):
        raise InvalidInput.unknown("guide", flags["guide"], policies)
    return config


def sft(config: SftRunConfig, folder: Path, server: Server | None) -> None:
    with claim_folder(folder, config, weights.digest(config.model)):
        if not (data := folder / DATA).exists():
            _collect_episodes(config, data, server)
        from opsgym.training import runs, sft

        if not runs.finished(folder):
            sft.train(config, data, folder)
    say(f"The SFT adapter and its curves are in {folder}")


def grpo(config: GrpoRunConfig, folder: Path) -> None:
    with claim_folder(folder, config, weights.digest(config.model)):
        from opsgym.training import grpo, runs

        if not runs.finished(folder):
            grpo.train(config, folder)
    say(f"The GRPO adapter and its curves are in {folder}")


def rft(config: RftRunConfig, folder: Path) -> None:
    with claim_folder(folder, config, weights.digest(config.model)):
        from opsgym.training import rft, runs

        rounds = [*(folder / f"round-{number}" for number in range(1, config.rounds)), folder]
        for number, each in enumerate(rounds):
            if not runs.finished(each):
                rft.train_round(config, number, str(rounds[number - 1]) if number else config.model, each)
    say(f"The rejection sampling adapter and its curves are in {folder}")


def _collect_episodes(config: SftRunConfig, data: Path, server: Server | None) -> None:
    env = config.environment()
    with _connect(server, None, evaluates=not config.tag) as client:
        if config.tag:
            rules = rules_digest(env.version, env.config.model_dump(mode="json"), env.options.model_dump(mode="json"))
            filters = {"env": env.name, "task": env.task, "split": "train", "rules": rules, "tag": config.tag}
        else:
            request = {"agent": config.teacher, "episodes": config.episodes, "split": "train"}
            filters = {"evaluation": _evaluate(client, config, request, str(data.resolve()), server).id}
        # A built-in teacher is meant to be imitated, even in episodes that are not successes.
        imitated = config.min_score is None and not config.tag and config.teacher in env.policies
        client.export(
            data, format="sft", actions=config.actions, min_score=0 if imitated else config.min_score, **filters
        )


def require_local_mode() -> None:
    if Settings.load().broker_url:
        detail = "`train all` evaluates its adapters in this process, so it needs local mode. Unset OPSGYM_BROKER_URL."
        raise InvalidInput("local_only", detail)


def compare_stages(config: RunConfig, stages: Mapping[str, str], request: Json) -> None:
    """Evaluates each stage's weights on the same scenarios, and prints the results side by side."""
    results = {}
    for stage, source in stages.items():
        with (
            models.settings_with_weights(Settings.load(), {source: source}, None) as settings,
            _connect(None, settings, evaluates=True) as client,
        ):
            results[stage] = _evaluate(client, config, request | {"agent": source}, weights.identity(source), None)
            if len(results) == len(stages):
                pairs = combinations(results, 2)
                compared = {(a, b): client.compare(results[a].id, results[b].id) for a, b in pairs}
    comparisons.show_side_by_side(results)
    for (a, b), comparison in compared.items():
        say(f"{a} (A) against {b} (B): {comparisons.format_verdict(comparison)}")


def _evaluate(client: Client, config: RunConfig, request: Json, subject: str, server: Server | None) -> Evaluation:
    """A repeat of the same request for the same `subject` resumes the earlier evaluation."""
    env = config.environment()
    request = request | {"env": env.name, "tasks": [env.task], "config": config.config, "options": config.options}
    key = hashlib.sha256(repr((request, subject, env.version)).encode()).hexdigest()
    evaluation = client.evaluate(**request, idempotency_key=key)
    if evaluation.status != "completed" or evaluation.counts.errored:
        evaluation = client.resume(evaluation.id)
    say(f"{evaluation.label} plays {request['episodes']:,} {request['split']} scenarios: evaluation {evaluation.id}")
    return await_evaluation(client, evaluation, OutputFlags(quiet=True), server)


@contextmanager
def _connect(server: Server | None, settings: Settings | None, *, evaluates: bool) -> Iterator[Client]:
    """Restores the signal handlers afterwards. Local mode ignores Ctrl-C as it stops, but training continues."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers = {each: signal.getsignal(each) for each in numbers}
    with connect(server, settings, evaluates=evaluates) as client:
        yield client
    for each, handler in handlers.items():
        signal.signal(each, handler)
