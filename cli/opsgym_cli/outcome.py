"""Watches an evaluation, and reports how it ended in the form that the flags ask for."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from opsgym.client import Client
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.wire.episodes import EpisodeRecord
from opsgym.wire.evaluations import Caps, Evaluation
from opsgym_cli import display, openenv_log, scores
from opsgym_cli.follow import episodes_of, follow


@dataclass(frozen=True)
class Reporting:
    verbose: bool
    quiet: bool
    log_format: str
    as_json: bool
    output: Path | None
    fail_under: float | None

    def __post_init__(self) -> None:
        """A mistake is refused now, and not after a night's run."""
        if self.verbose + (self.log_format == "openenv") + self.as_json > 1 or (self.verbose and self.quiet):
            raise InvalidInput("invalid_flags", "Choose one of --verbose, --quiet, --json and --log-format openenv.")
        if (path := self.output) and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
            raise InvalidInput("unwritable_file", f"--output: {path} cannot be written. Does its folder exist?")

    def run(self, client: Client, evaluation: Evaluation, *, runs_here: bool) -> None:
        """Raises unless the evaluation completes with every trial graded, and scores enough."""
        resume = f"opsgym evaluations resume {evaluation.id}"
        try:
            show = _in_full if self.verbose else openenv_log.episode if self.log_format == "openenv" else None
            result = follow(client, evaluation, quiet=self.quiet, show=show)
        except KeyboardInterrupt:
            gone_on = f"It goes on. To stop it: opsgym evaluations cancel {evaluation.id}"
            print(f"\nStopped. To go on: {resume}" if runs_here else f"\n{gone_on}", file=sys.stderr)
            raise
        self._report(client, result)
        if result.status != "completed":
            cause = f" {result.error.strip()}" if result.error else ""
            resume += "".join(f" --{cap.replace('_', '-')} N" for cap in Caps.model_fields if f"its {cap}" in cause)
            raise OpsgymError("evaluation_stopped", f"The evaluation is {result.status}.{cause} To go on: {resume}")
        if result.counts.errored:
            cause = next((each.error for each in episodes_of(client, result.id) if each.ending == "errored"), "") or ""
            detail = f"{result.counts.errored:,} trials errored and have no score. {cause} To try them again: {resume}"
            raise OpsgymError("trials_errored", detail)
        if (score := result.summary.overall.mean_score or 0) < (self.fail_under or 0):
            raise OpsgymError("score_too_low", f"The mean score, {score:g}, is under {self.fail_under:g}.")

    def _report(self, client: Client, result: Evaluation) -> None:
        if self.as_json:
            print(result.model_dump_json())
        elif self.log_format == "openenv":
            openenv_log.summary(result)
        elif not self.quiet:
            scores.evaluation(result)
        if self.output:
            try:
                _write(self.output, client, result)
            except OSError as error:
                raise OpsgymError("unwritable_file", f"--output: {self.output}: {error.strerror}.") from None


def _in_full(record: EpisodeRecord) -> None:
    display.episode(record, None, with_turns=False)
    print()


def _write(path: Path, client: Client, result: Evaluation) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"evaluation": {result.model_dump_json(indent=2)},\n"episodes": [')
        for index, each in enumerate(episodes_of(client, result.id)):
            file.write(f"{',' if index else ''}\n{each.model_dump_json()}")
        file.write("\n]}\n")
