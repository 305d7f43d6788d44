"""`opsgym audit`"""

import json
import logging
import os
from typing import TYPE_CHECKING, Annotated

import typer

from opsgym import registry
from opsgym.errors import InvalidInput
from opsgym_cli.options import AsJson, ConfigFile

if TYPE_CHECKING:
    from opsgym.audit import Report, Scores
    from opsgym.contract import Chance


def audit(
    env: Annotated[str | None, typer.Argument(metavar="[ENV]", help="Every environment if omitted.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="Repeat it for several. Every task if omitted.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=10_000, help="Scenarios for each task.")] = 200,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Check that no score can be had without doing the job. Exits with 1 on a breach."""
    from opsgym.audit import check_env
    from opsgym_cli.files import read_configs

    if task and not env:
        raise InvalidInput("missing_environment", "--task needs an environment, as in: opsgym audit ENV --task T")
    names = [env] if env else registry.names()
    kinds = {name: registry.find(name) for name in names}
    configs = read_configs(config, env)
    logging.disable(logging.ERROR)  # a grader's fault is in the report, and needs no traceback too
    reports = []
    for name, kind in kinds.items():
        report = check_env(kind, tasks=task, seeds=seeds, config=configs.get(name), processes=os.cpu_count() or 1)
        reports.append(report)
        if not as_json:
            _show(report)
    passed = all(each.passed for each in reports)
    if as_json:
        print(json.dumps({"passed": passed, "reports": [each.model_dump(mode="json") for each in reports]}))
    else:
        print("The audit passed." if passed else "The audit FAILED.")
    raise typer.Exit(0 if passed else 1)


def _cell(scores: "Scores | Chance | None") -> str:
    return f"{scores.score:.3f} ({scores.success:.0%})" if scores else "-"


def _show(report: "Report") -> None:
    from opsgym_cli import terminal

    terminal.say(f"{report.env} version {report.version}, {report.seeds} test seeds: mean score (success)", "bold")
    columns = ["reference", "baseline", "best shortcut", "chance", "random", "noop"]
    rows = []
    for name, task in report.tasks.items():
        figures = {**task.policies, "best shortcut": task.best_shortcut, "chance": task.chance}
        rows.append([name, *(_cell(figures.get(column)) for column in columns)])
    terminal.table(["task"], columns, rows)

    checks = list(next(iter(report.tasks.values())).checks)
    verdicts = ([name, *(each.status for each in task.checks.values())] for name, task in report.tasks.items())
    terminal.table(["task", *checks], [], verdicts)
    for name, task in report.tasks.items():
        if task.best_shortcut:
            terminal.say(f"{name}: the best shortcut is {task.best_shortcut.name}", "dim")
        skipped: dict[str, list[str]] = {}
        for check, verdict in task.checks.items():
            if verdict.status == "not checked":
                skipped.setdefault(verdict.detail, []).append(check)
        for reason, which in skipped.items():
            terminal.say(f"{name}: {', '.join(which)} not checked. {reason}", "yellow")
    for failure in report.failures():
        terminal.say(f"FAILED {failure}", "red")
    terminal.say()
