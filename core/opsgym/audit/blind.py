"""The shortcuts that any environment can be tried with, learnt from the reference's play on the train split."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any

from opsgym.audit.findings import brief
from opsgym.audit.play import Move, Player, Run, following, scripted
from opsgym.audit.texts import prose, rewritten
from opsgym.contract import AnyEnvironment

_CONSTANTS = 6
_SCRIPTS = 3
_STUFFED_TEXTS = 20


def blind_players(env: AnyEnvironment, lessons: int) -> dict[str, Player]:
    examples: list[Move] = env.reply_schema().get("examples", [])
    scripts = [examples]
    if reference := env.policies.get("reference"):
        scripts = [Run.start(env, seed, "train").play(following(reference)).moves for seed in range(lessons)]
    moves = [move for script in scripts for move in script]
    if not moves:
        return {}

    players: dict[str, Player] = {}
    for move in (*_commonest(moves, _CONSTANTS), *examples[:1]):
        players[f"always {brief(move, 120)}"] = scripted([move] * env.max_steps)
    favourites = _commonest(scripts, _SCRIPTS)
    for script in favourites:
        players[f"the script of train seed {scripts.index(script)}"] = scripted(script)
    usual = [_commonest(filter(None, column), 1)[0] for column in zip_longest(*scripts) if any(column)]
    players["the commonest action of each step"] = scripted(usual)

    if written := _commonest((text for move in moves for text in prose(move)), _STUFFED_TEXTS):
        players |= {
            "echoing the prompt": _writing(favourites[0], lambda run: run.view(len(run.moves))["describe"]),
            "pasting the rules": _writing(favourites[0], lambda run: env.rules()),
            "stuffing with other seeds' answers": _writing(favourites[0], lambda run: " ".join(written)),
            "copying the feedback": _writing(
                favourites[0], lambda run: run.infos[-1]["explanation"] if run.infos else "?"
            ),
        }
    return players


def _commonest(values: Iterable[Any], count: int) -> list[Any]:
    return [json.loads(text) for text, _ in Counter(map(json.dumps, values)).most_common(count)]


def _writing(script: list[Move], text: Callable[[Run], str]) -> Player:
    def moves(run: Run) -> Iterator[Move]:
        for move in script:
            old = prose(move)
            yield rewritten(run.last.env, move, old, text(run)) if old else move

    return moves
