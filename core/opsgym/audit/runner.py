"""Runs every check on every task."""

from collections.abc import Callable, Iterable
from functools import partial

from opsgym import registry
from opsgym.audit.checks.contract import check_contract, check_noop, check_reference, check_variety
from opsgym.audit.checks.determinism import check_determinism
from opsgym.audit.checks.leaks import check_leaks
from opsgym.audit.checks.prose import check_prose
from opsgym.audit.checks.rewards import check_causes, check_farming, check_returns
from opsgym.audit.checks.shortcuts import check_shortcuts
from opsgym.audit.processes import map_in_processes
from opsgym.audit.report import CheckFailed, NotChecked, Report, TaskReport, Verdict, describe_exception
from opsgym.audit.rollouts import summarise
from opsgym.audit.target import AuditTarget
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json

CHECKS: dict[str, Callable[[AuditTarget], str]] = {
    "contract": check_contract,
    "determinism": check_determinism,
    "reference": check_reference,
    "noop": check_noop,
    "shortcuts": check_shortcuts,
    "farming": check_farming,
    "prose": check_prose,
    "returns": check_returns,  # this check and the next also read the runs that the checks above recorded
    "causes": check_causes,
    "leaks": check_leaks,
    "variety": check_variety,
}
# If one of these checks fails, the listed ones would report the same fault under a misleading name.
_SKIPPED_AFTER_FAILURE = {"contract": list(CHECKS), "determinism": list(CHECKS), "reference": ["farming"]}


def check_env(
    env: str | type[AnyEnvironment],
    *,
    tasks: Iterable[str] | None = None,
    seeds: int = 200,
    config: Json | None = None,
    options: Json | None = None,
    processes: int = 1,
) -> Report:
    """Audit a registered environment, or any `Environment` subclass, on the first `seeds` of its test split.

    A fault in the environment is a failed check in the report. An unknown name, task or config key raises.
    With several `processes`, tasks are audited in parallel.
    """
    env_class = registry.find(env) if isinstance(env, str) else env
    if seeds < 1:
        raise InvalidInput("invalid_seeds", f"An audit needs at least 1 seed, and was given {seeds}.")
    envs = {
        task: env_class(task, env_class(task, config, options).audit_config | (config or {}), options)
        for task in ([tasks] if isinstance(tasks, str) else tasks or env_class.tasks)
    }
    audit = partial(_check_task, seeds=seeds)
    if (processes := min(processes, len(envs))) > 1:
        reports = map_in_processes(audit, envs.values(), processes)
    else:
        reports = list(map(audit, envs.values()))
    return Report(
        env=env_class.name, version=env_class.version, seeds=seeds, tasks=dict(zip(envs, reports, strict=True))
    )


def _check_task(env: AnyEnvironment, seeds: int) -> TaskReport:
    target = AuditTarget(env, max(1, round(seeds * env.audit_seed_share)))
    verdicts: dict[str, Verdict] = {}
    skipped: dict[str, Verdict] = {}
    for name, check in CHECKS.items():
        verdicts[name] = skipped.get(name) or _verdict(check, target)
        if verdicts[name].status == "failed":
            verdict = Verdict(status="not_checked", detail=f"The {name} check must pass first.")
            skipped |= dict.fromkeys(_SKIPPED_AFTER_FAILURE.get(name, ()), verdict)
    return TaskReport(
        seeds=target.seeds,
        size={key: getattr(env.config, key) for key in env.audit_config},
        policies={name: summarise(name, [run.result for run in runs]) for name, runs in target.played.items()},
        shortcuts=target.shortcuts,
        best_shortcut=max(target.shortcuts.values(), key=lambda each: each.score, default=None),
        chance=target.chance,
        checks=verdicts,
    )


def _verdict(check: Callable[[AuditTarget], str], target: AuditTarget) -> Verdict:
    try:
        return Verdict(status="passed", detail=check(target))
    except NotChecked as reason:
        return Verdict(status="not_checked", detail=str(reason))
    except CheckFailed as failure:
        return Verdict(status="failed", detail=str(failure), replay=failure.replay)
    except Exception as error:
        return Verdict(status="failed", detail=describe_exception(error))
