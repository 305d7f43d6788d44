"""No way of playing without doing the job beats chance.

The best of many shortcuts is above its true mean by luck alone. So the audit's seeds only pick the suspects, and
the verdict comes from fresh seeds.
"""

from statistics import fmean

from opsgym.audit.blind import blind_players
from opsgym.audit.evidence import beats
from opsgym.audit.findings import Breach, NotChecked
from opsgym.audit.play import Outcome, Player, Run, following, summarise
from opsgym.audit.report import Scores
from opsgym.audit.subject import Subject
from opsgym.contract import Chance

FALSE_ALARMS = 0.001  # for each task
FRESH_SEEDS = 5  # for each seed of the audit
_LESSONS = 40


def check_shortcuts(subject: Subject) -> str:
    env, seeds = subject.env, subject.seeds
    chance = subject.chance = env.chance()
    players = {name: following(policy) for name, policy in env.shortcuts().items()}
    declared = len(players)
    players |= blind_players(env, min(seeds, _LESSONS))
    if not players:
        raise NotChecked("There are no shortcuts(), and no reference to learn any from.")

    outcomes = _play(subject, players, range(seeds))
    subject.shortcuts = {name: summarise(name, each) for name, each in outcomes.items()}
    if chance is None:
        raise NotChecked("chance() is not declared.")
    if min(chance.score, chance.success_rate) < 0 or max(chance.score, chance.success_rate) >= 1:
        raise Breach(f"A chance level must be at least 0 and under 1, and this task declares {chance}.")

    suspects = {name: players[name] for name, scores in subject.shortcuts.items() if _above(scores, chance)}
    fresh = range(seeds, seeds * (1 + FRESH_SEEDS))
    retested = _play(subject, suspects, fresh)
    subject.shortcuts |= {name: summarise(name, each) for name, each in retested.items()}
    levels = {"score": chance.score, "success": chance.success_rate}
    for name, again in retested.items():
        for measure, level in levels.items():
            values = [float(getattr(each, measure)) for each in again]
            if beats(values, level, FALSE_ALARMS / (len(retested) * len(levels))):
                example = Run.start(env, fresh[values.index(max(values))]).play(players[name])
                found = f"a mean {measure} of {fmean(values):.3f} over seeds {fresh[0]} to {fresh[-1]}"
                raise Breach(f"The shortcut '{name}' has {found}, where chance is {level:.3f}.", example.replay())
    return f"None of {len(players)} shortcuts beats chance. The environment declares {declared} of them."


def _play(subject: Subject, players: dict[str, Player], seeds: range) -> dict[str, list[Outcome]]:
    outcomes: dict[str, list[Outcome]] = {name: [] for name in players}
    for seed in seeds if players else ():
        opening = Run.start(subject.env, seed)
        for name, player in players.items():
            run = opening.until(0).play(player)
            outcomes[name].append(run.outcome)
            if seed < subject.seeds:
                _record(subject, name, run)
    return outcomes


def _record(subject: Subject, name: str, run: Run) -> None:
    """The run is not kept, so the play that quits it early is made here."""
    subject.record(f"The shortcut '{name}'", run)
    if len(run.moves) > 1:
        step = run.scenario.rng("quitting", name).randrange(1, len(run.moves))
        subject.record(f"The shortcut '{name}', quitting after step {step},", run.quit_after(step))


def _above(scores: Scores, chance: Chance) -> bool:
    return scores.score > round(chance.score, 6) or scores.success_rate > round(chance.success_rate, 6)
