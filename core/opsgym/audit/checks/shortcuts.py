"""Checks that no way of playing without doing the job beats chance.

The best of many shortcuts is above its true mean by luck alone. So the audit's seeds only pick the suspects, and
the verdict comes from fresh seeds.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from statistics import fmean
from typing import Any

from opsgym.audit.report import CheckFailed, NotChecked, brief
from opsgym.audit.rollouts import Action, Player, Run, RunResult, following, prose, rewritten, scripted, summarise
from opsgym.audit.target import AuditTarget
from opsgym.environment import AnyEnvironment

_STAKES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.99)
_ROUNDING = 1e-6  # scores have six digits


def _log_evidence(values: Sequence[float], chance: float) -> float:
    """Returns the log of a betting e-value: the growth of wealth from staking a fixed share on each value.

    The odds are fair at `chance`. If the true mean is no higher, the expected growth is at most 1, even averaged over
    several stakes. By Markov's inequality it then reaches 1/p with a probability of at most p.
    """
    level = chance + _ROUNDING
    logs = [math.fsum(math.log1p(stake * (value / level - 1)) for value in values) for stake in _STAKES]
    top = max(logs)
    return top + math.log(math.fsum(math.exp(each - top) for each in logs) / len(logs))


def beats(values: Sequence[float], chance: float, false_alarms: float) -> bool:
    """Tests whether the mean is above `chance`, with a false positive rate of at most `false_alarms`."""
    if chance == 0:  # then no value above 0 is luck
        return any(values)
    return _log_evidence(values, chance) >= -math.log(false_alarms)


_CONSTANTS = 6
_SCRIPTS = 3
_STUFFED_TEXTS = 20


def blind_players(env: AnyEnvironment, train_seeds: int) -> dict[str, Player]:
    """Builds players that solve nothing, from the reference policy's actions on the train split."""
    examples: list[Action] = env.reply_schema().get("examples", [])
    scripts = [examples]
    if reference := env.policies.get("reference"):
        scripts = [Run.start(env, seed, "train").play(following(reference)).actions for seed in range(train_seeds)]
    actions = [action for script in scripts for action in script]
    if not actions:
        return {}

    players: dict[str, Player] = {}
    for action in (*_commonest(actions, _CONSTANTS), *examples[:1]):
        players[f"always {brief(action, 120)}"] = scripted([action] * env.max_steps)
    common_scripts = _commonest(scripts, _SCRIPTS)
    for script in common_scripts:
        players[f"the script of train seed {scripts.index(script)}"] = scripted(script)
    usual = [_commonest(filter(None, column), 1)[0] for column in zip_longest(*scripts) if any(column)]
    players["the commonest action of each step"] = scripted(usual)

    if written := _commonest((text for action in actions for text in prose(action)), _STUFFED_TEXTS):
        texts: dict[str, Callable[[Run], str]] = {
            "echoing the prompt": lambda run: run.view(len(run.actions))["describe"],
            "pasting the rules": lambda run: env.rules(),
            "stuffing with other seeds' answers": lambda run: " ".join(written),
            "copying the feedback": lambda run: run.infos[-1]["explanation"] if run.infos else "?",
        }
        players |= {name: _writing(common_scripts[0], text) for name, text in texts.items()}
    return players


def _commonest(values: Iterable[Any], count: int) -> list[Any]:
    return [json.loads(text) for text, _ in Counter(map(json.dumps, values)).most_common(count)]


def _writing(script: list[Action], text: Callable[[Run], str]) -> Player:
    def actions(run: Run) -> Iterator[Action]:
        for action in script:
            old = prose(action)
            yield rewritten(run.last.env, action, old, text(run)) if old else action

    return actions


FALSE_ALARMS = 0.001  # for each task
FRESH_SEEDS = 5  # for each seed of the audit
_TRAIN_SEEDS = 40


def check_shortcuts(target: AuditTarget) -> str:
    env, seeds = target.env, target.seeds
    chance = target.chance = env.chance()
    players = {name: following(policy) for name, policy in env.shortcuts().items()}
    declared = len(players)
    players |= blind_players(env, min(seeds, _TRAIN_SEEDS))
    if not players:
        raise NotChecked("There are no shortcuts(), and no reference to learn any from.")

    results = _play(target, players, range(seeds))
    target.shortcuts = {name: summarise(name, each) for name, each in results.items()}
    if chance is None:
        raise NotChecked("chance() is not declared.")
    if min(chance.score, chance.success_rate) < 0 or max(chance.score, chance.success_rate) >= 1:
        raise CheckFailed(f"A chance level must be at least 0 and under 1, and this task declares {chance}.")

    score, rate = round(chance.score, 6), round(chance.success_rate, 6)
    above = (name for name, each in target.shortcuts.items() if each.score > score or each.success_rate > rate)
    suspects = {name: players[name] for name in above}
    fresh = range(seeds, seeds * (1 + FRESH_SEEDS))
    retested = _play(target, suspects, fresh)
    target.shortcuts |= {name: summarise(name, each) for name, each in retested.items()}
    levels = {"score": chance.score, "success": chance.success_rate}
    for name, again in retested.items():
        for measure, level in levels.items():
            values = [float(getattr(each, measure)) for each in again]
            if beats(values, level, FALSE_ALARMS / (len(retested) * len(levels))):
                example = Run.start(env, fresh[values.index(max(values))]).play(players[name])
                found = f"a mean {measure} of {fmean(values):.3f} over seeds {fresh[0]} to {fresh[-1]}"
                raise CheckFailed(f"The shortcut '{name}' has {found}, where chance is {level:.3f}.", example.replay())
    return f"None of {len(players)} shortcuts beats chance. The environment declares {declared} of them."


def _play(target: AuditTarget, players: dict[str, Player], seeds: range) -> dict[str, list[RunResult]]:
    results: dict[str, list[RunResult]] = {name: [] for name in players}
    for seed in seeds if players else ():
        start = Run.start(target.env, seed)
        for name, player in players.items():
            run = start.until(0).play(player)
            results[name].append(run.result)
            if seed < target.seeds:
                _record(target, name, run)
    return results


def _record(target: AuditTarget, name: str, run: Run) -> None:
    """Also records a variant that quits early, since the run itself is not kept for later checks."""
    target.record(f"The shortcut '{name}'", run)
    if len(run.actions) > 1:
        step = run.scenario.rng("quitting", name).randrange(1, len(run.actions))
        target.record(f"The shortcut '{name}', quitting after step {step},", run.quit_after(step))
