"""Made-up episodes and evaluations, stored as the archiver and a worker store them."""

import uuid
from datetime import UTC, datetime, timedelta

from opsgym.api.episodes import EpisodeRecord, Step
from opsgym.api.evaluations import EvaluationTask, NewEvaluation
from opsgym.api.history import PageQuery
from opsgym.settings import ModelEndpoint
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.episodes import History
from opsgym_storage.sql.evaluations import Evaluations
from opsgym_storage.sql.rows import row_of
from opsgym_storage.sql.trials import TrialQueue

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
EASY, HARD = "order_tracking", "stockout_crisis"


def step(tool="get_tracking", valid=True, rewards=None, **fields):
    info = {"explanation": "So.", "reward_breakdown": rewards or {}, "tool_result": None, "valid": valid}
    action, reward = tool and {"tool": tool}, sum(info["reward_breakdown"].values())
    return Step(**{"step": 1, "action": action, "observation": {}, "reward": reward, "done": False} | fields, info=info)


def record(score=1.0, hours=0, steps=None, **fields):
    """It errored if it has no score, and succeeded if it has 0.9 or more."""
    steps = [each.model_copy(update={"step": number}) for number, each in enumerate(steps or [step()], 1)]
    grade = {"score": score, "success": (score or 0) >= 0.9, "breakdown": {} if score is None else {"part": score}}
    grade["causes"] = fields.pop("causes", [])
    usual = {"id": uuid.uuid4().hex, "project": "p", "env": "logistics", "task": EASY, "split": "test", "seed": 0}
    usual |= {"version": 1, "config": {}, "options": {}, "agent": "a", "tags": [], "usage": {}, "grade": grade}
    usual |= {
        "created_at": datetime.now(UTC),
        "ended_at": NOON + timedelta(hours=hours),
        "first_observation": {},
        "state": {},
    }
    usual |= {"ending": "errored" if score is None else "completed", "steps": steps, "step_count": len(steps)}
    if score is None:
        usual["error_code"] = "endpoint" if fields.get("evaluation") else "caller"
    return EpisodeRecord(**usual | fields, invalid_steps=sum(not each.info["valid"] for each in steps))


def drawn_causes(rng, score):
    """Up to three that explain the score, perhaps with one code twice."""
    weights = [] if score in (None, 1) else [rng.randint(1, 5) for _ in range(rng.randint(0, 3))]
    codes = [rng.choice(["late", "rude", "wrong"]) for _ in weights]
    return [
        {"code": code, "step": 1, "message": f"It was {code}.", "lost": (1 - score) * weight / sum(weights)}
        for code, weight in zip(codes, weights, strict=True)
    ]


class Store:
    def __init__(self, database):
        self.database, self.history, self.evaluations = database, History(database), Evaluations(database)

    def add(self, *records):
        Archive(self.database).add(row_of(dict(each), each.steps) for each in records)
        return [each.id for each in records]

    def ids(self, **query):
        return [each.id for each in self.history.page("p", PageQuery(**query, limit=10_000)).items]

    def submit(self, agent="a", tasks=(EASY,), model=None, config=None, secret_id=None, endpoint=None, **settings):
        rules = {"env": "logistics", "version": 1, "config": config or {}, "options": {}, "secret_id": secret_id}
        plan = [EvaluationTask(name=task, task=task, **rules) for task in tasks]
        models = {agent: ModelEndpoint(base_url="http://127.0.0.1", model=model, **endpoint or {})} if model else {}
        return self.evaluations.add("p", NewEvaluation(env="logistics", agent=agent, **settings), plan, models)

    def work(self, score=lambda trial: 1.0, most=1000, causes=lambda score: [], owner="", **fields):
        """Play the waiting trials."""
        played = [
            record(
                scored := score(trial),
                causes=causes(scored),
                **{name: getattr(trial, name) for name in ("evaluation", "seed", "trial")},
                **trial.part.model_dump(include={"task", "config", "secret_id"}),
                **{"id": trial.episode_id, "agent": trial.request.label, "split": trial.request.split} | fields,
                parent=trial.previous,
            )
            for trial in TrialQueue(self.database, owner, 60).lease(most)
        ]
        ids = self.add(*played)
        self.evaluations.complete_finished()
        return ids

    def evaluate(self, agent="a", score=lambda trial: 1.0, **settings):
        evaluation = self.submit(agent, **settings)
        self.work(score)
        return evaluation

    def sql(self, statement):
        with self.database.begin() as connection:
            return connection.exec_driver_sql(statement).all()
