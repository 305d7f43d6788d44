"""Prints an audit's report."""

from opsgym.audit import Report, Scores
from opsgym.environment import Chance
from opsgym_cli.render.terminal import number, percent, say, table


def _cell(scores: Scores | Chance | None) -> str:
    return f"{number(scores.score)} ({percent(scores.success_rate)})" if scores else "-"


def show_audit(report: Report) -> None:
    say(f"{report.env} version {report.version}, {report.seeds} test seeds: mean score (success)", "bold")
    columns = ["reference", "baseline", "best shortcut", "chance", "random", "noop"]
    rows = []
    for name, task in report.tasks.items():
        figures = {**task.policies, "best shortcut": task.best_shortcut, "chance": task.chance}
        rows.append([name, *(_cell(figures.get(column)) for column in columns)])
    table(["task"], columns, rows)

    checks = list(next(iter(report.tasks.values())).checks)
    verdicts = ([check, *(task.checks[check].status for task in report.tasks.values())] for check in checks)
    table(["check", *report.tasks], [], verdicts)
    for name, task in report.tasks.items():
        if task.size or task.seeds != report.seeds:
            size = "".join(f", {key} {value}" for key, value in task.size.items())
            say(f"{name}: played with {task.seeds} seeds{size}", "dim")
        if task.best_shortcut:
            say(f"{name}: the best shortcut is {task.best_shortcut.name}", "dim")
        skipped: dict[str, list[str]] = {}
        for check, verdict in task.checks.items():
            if verdict.status == "not_checked":
                skipped.setdefault(verdict.detail, []).append(check)
        for reason, which in skipped.items():
            say(f"{name}: {', '.join(which)} not checked. {reason}", "yellow")
    for failure in report.failures():
        say(f"FAILED {failure}", "red")
    say()
