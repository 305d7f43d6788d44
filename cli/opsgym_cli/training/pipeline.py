"""The stages of `opsgym train`. Each can be run again, and goes on from where it stopped."""

import hashlib
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from opsgym.api.evaluations import Evaluation
from opsgym.client import Client
from opsgym.errors import InvalidInput
from opsgym.settings import Settings
from opsgym.training.config import GrpoPlan, Plan, SftPlan, require_extra
from opsgym.training.folders import DATA, claimed
from opsgym.types import Json
from opsgym.validation import parse
from opsgym_cli import config_files
from opsgym_cli.connect import connect
from opsgym_cli.evaluation import models
from opsgym_cli.evaluation.progress import await_evaluation
from opsgym_cli.options import OutputFlags, Server
from opsgym_cli.render import evaluations
from opsgym_cli.render.terminal import say
from opsgym_cli.training import weights
from opsgym_storage.sql.rows import rules_digest

PlanT = TypeVar("PlanT", bound=Plan)


def planned(kind: type[PlanT], env: str, role: str | None, config: Path | None, **flags: Any) -> PlanT:
    """Whatever can be refused without loading a model is refused now."""
    require_extra()
    game = {"env": env, "config": config_files.read_config(config, env), "options": {"role": role} if role else {}}
    plan = parse(kind, game | flags, "flags")
    policies = plan.rules().policies
    if "guide" in flags and flags["guide"] not in policies:
        raise InvalidInput.unknown("guide", flags["guide"], policies)
    return plan


def sft(plan: SftPlan, folder: Path, server: Server | None) -> None:
    with claimed(folder, plan, weights.digest(plan.model)):
        if not (data := folder / DATA).exists():
            _collect(plan, data, server)
        from opsgym.training import runs, sft

        if not runs.finished(folder):
            sft.train(plan, data, folder)
    say(f"The SFT adapter and its curves are in {folder}")


def grpo(plan: GrpoPlan, folder: Path) -> None:
    with claimed(folder, plan, weights.digest(plan.model)):
        from opsgym.training import grpo, runs

        if not runs.finished(folder):
            grpo.train(plan, folder)
    say(f"The GRPO adapter and its curves are in {folder}")


def _collect(plan: SftPlan, data: Path, server: Server | None) -> None:
    env = plan.rules()
    with _connected(server, None, evaluates=not plan.tag) as client:
        if plan.tag:
            rules = rules_digest(env.version, env.config.model_dump(mode="json"), env.options.model_dump(mode="json"))
            filters = {"env": env.name, "task": env.task, "split": "train", "rules": rules, "tag": plan.tag}
        else:
            request = {"agent": plan.teacher, "episodes": plan.episodes, "split": "train"}
            filters = {"evaluation": _evaluated(client, plan, request, str(data.resolve()), server).id}
        # A built-in teacher is meant to be imitated, even where its play falls short of a success.
        imitated = plan.min_score is None and not plan.tag and plan.teacher in env.policies
        client.export(data, format="sft", actions="json", min_score=0 if imitated else plan.min_score, **filters)


def require_assessable() -> None:
    if Settings.load().broker_url:
        detail = "`train all` evaluates its adapters in this process, so it needs local mode. Unset OPSGYM_BROKER_URL."
        raise InvalidInput("local_only", detail)


def assess(plan: Plan, stages: Mapping[str, str], request: Json) -> None:
    """Evaluate each stage's weights on the same scenarios, and set them side by side."""
    results = {}
    for stage, source in stages.items():
        with (
            models.hosting_weights(Settings.load(), {source: source}, None) as settings,
            _connected(None, settings, evaluates=True) as client,
        ):
            results[stage] = _evaluated(client, plan, request | {"agent": source}, weights.identity(source), None)
            if len(results) == len(stages):
                first, *later = results
                comparisons = {name: client.compare(results[first].id, results[name].id) for name in later}
    evaluations.show_side_by_side(results)
    for name, comparison in comparisons.items():
        say(f"{first} (A) against {name} (B): {evaluations.format_verdict(comparison)}")


def _evaluated(client: Client, plan: Plan, request: Json, subject: str, server: Server | None) -> Evaluation:
    """The same request about the same subject finds its earlier evaluation, and plays only what that lacks."""
    env = plan.rules()
    request = request | {"env": env.name, "tasks": [env.task], "config": plan.config, "options": plan.options}
    key = hashlib.sha256(repr((request, subject, env.version)).encode()).hexdigest()
    evaluation = client.evaluate(**request, idempotency_key=key)
    if evaluation.status != "completed" or evaluation.counts.errored:
        evaluation = client.resume(evaluation.id)
    say(f"{evaluation.label} plays {request['episodes']:,} {request['split']} scenarios: evaluation {evaluation.id}")
    return await_evaluation(client, evaluation, OutputFlags(quiet=True), server)


@contextmanager
def _connected(server: Server | None, settings: Settings | None, *, evaluates: bool) -> Iterator[Client]:
    """Local mode ignores Ctrl-C once it has begun to stop, which suits a command that ends there. These go on."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers = {each: signal.getsignal(each) for each in numbers}
    with connect(server, settings, evaluates=evaluates) as client:
        yield client
    for each, handler in handlers.items():
        signal.signal(each, handler)
