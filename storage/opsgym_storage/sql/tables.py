"""The SQL schema. A change here needs a migration."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    Uuid,
    text,
)


class UtcTime(TypeDecorator[datetime]):
    """Reads back in UTC, though SQLite drops the zone and Postgres uses the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _partial_index(name: str, first: str, *rest: str) -> Index:
    """An index of the rows in which its first column is set, since that is null in many."""
    is_set = text(f"{first} IS NOT NULL")
    return Index(name, first, *rest, postgresql_where=is_set, sqlite_where=is_set)


metadata = MetaData()

# One random id. Redis stores it, so that its episodes are never archived in another database.
identity = Table("identity", metadata, Column("id", Text, primary_key=True))

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("play_only", Boolean, nullable=False),
    Column("rate_limit", Integer),
    Column("created_at", UtcTime, nullable=False),
    Column("revoked_at", UtcTime),
    Column("stamp", Text),  # detects a restored backup, as keys.py explains
)

evaluations = Table(
    "evaluations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("key", Text, nullable=False),  # the hash of its idempotency key, or else its id
    Column("agent", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("plan", JSON, nullable=False),
    Column("models", JSON, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("error", Text),
    Column("owner", Text, nullable=False),  # the one local process that runs it, "" for any worker, or "external"
    Column("total", Integer, nullable=False),
    Column("started", Integer, nullable=False),  # how many of its trials have a row so far
    Column("served_at", Double, nullable=False),  # when a trial was last leased, in Unix time
    Column("created_at", UtcTime, nullable=False),
    Column("ended_at", UtcTime),
    Column("subject", Text),  # in a judging, the evaluation that it rates. Only judgings have the next two
    Column("rubric", Text),
    Column("setup", Text),
    Column("error_code", Text),
    UniqueConstraint("project", "key", name="one_evaluation_for_each_key"),
    Index("evaluations_by_subject", "subject"),
    Index("evaluations_by_status", "status"),
    Index("evaluations_by_time", "project", "created_at", "id"),
)

trials = Table(
    "trials",
    metadata,
    Column("episode_id", Text, primary_key=True),
    Column("evaluation", Text, ForeignKey("evaluations.id", name="trials_of_an_evaluation"), nullable=False),
    Column("part", Integer, nullable=False),  # the index of its task in the evaluation's plan
    Column("seed", BigInteger, nullable=False),
    Column("trial", Integer, nullable=False),
    Column("previous", Text),  # the errored episode that it continues from
    Column("status", Text, nullable=False),  # queued, running, done, set_aside or, in a judging, unrated
    Column("lease", Integer, nullable=False),  # a fencing token: it rises with each holder, and older ones are refused
    Column("failures", Integer, nullable=False),
    Column("deadline", Double, nullable=False),  # Unix time: the lease's end, or when a queued trial may run
    Column("tokens", BigInteger, nullable=False, server_default="0"),
    Column("cost", Double, nullable=False, server_default="0"),
    Column("replies", JSON),  # the model replies that are paid for and are not part of a step yet
    UniqueConstraint("evaluation", "part", "seed", "trial", name="one_row_for_each_trial"),
    Index("trials_by_status", "status", "evaluation"),
    _partial_index("trials_by_previous", "previous"),
)

# `json`, not `jsonb`: it keeps key order, so a stored trajectory reads exactly as it was played.
episodes = Table(
    "episodes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("env", Text, nullable=False),
    Column("task", Text, nullable=False),
    Column("split", Text, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("rules", Text, nullable=False),  # a digest of version, config, options and secret_id
    Column("agent", Text),
    Column("setup", Text),  # a digest of its evaluation's models, prompt and sampling, kept after a resume
    Column("evaluation", Text),
    Column("trial", Integer),
    Column("label", Text),
    Column("parent", Text),
    Column("parent_step", Integer),
    Column("step_count", Integer, nullable=False),
    Column("steps_size", Integer, nullable=False),  # in bytes, so that readers can limit the size of a batch
    Column("invalid_steps", Integer, nullable=False),
    Column("last_reward", Double, nullable=False),
    Column("total_reward", Double, nullable=False),
    Column("ending", Text, nullable=False),
    Column("score", Double),
    Column("success", Boolean, nullable=False),
    Column("prompt_tokens", BigInteger),
    Column("completion_tokens", BigInteger),
    Column("cost", Double),
    Column("cached_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("reasoning_tokens", BigInteger),
    Column("cost_source", Text),
    Column("requests", BigInteger),
    Column("seconds", Double),
    Column("created_at", UtcTime, nullable=False),
    Column("ended_at", UtcTime, nullable=False),
    Column("error", Text),
    Column("breakdown", JSON, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("tools", JSON, nullable=False),
    Column("errors", JSON, nullable=False),
    Column("config", JSON, nullable=False),
    Column("options", JSON, nullable=False),
    Column("first_observation", JSON, nullable=False),
    Column("steps", JSON, nullable=False),
    Column("state", JSON, nullable=False),
    Column("causes", JSON, nullable=False, server_default="[]"),
    Column("settlement", Double, nullable=False, server_default="0"),
    Column("scenario_key", Text),
    Column("secret_id", Text),
    Column("player", Text),
    Column("losses", JSON, nullable=False, server_default="{}"),  # the score that its causes cost, by their code
    Column("error_code", Text),
    Column("dataset_row", JSON),  # a copy, so that the episode outlives its dataset
    Index("episodes_by_time", "project", "ended_at", "id"),
    *(
        Index(f"episodes_by_{name}", "project", name, "ended_at", "id")
        for name in ("env", "task", "split", "seed", "agent", "success", "ending")
    ),
    Index("episodes_by_score", "project", "score", "id"),
    Index("episodes_by_length", "project", "step_count", "id"),
    *(_partial_index(f"episodes_by_{name}", name, "ended_at", "id") for name in ("evaluation", "parent")),
    _partial_index("episodes_by_entrant", "setup", "agent", "seed"),
)

# An inverted index of episodes by tag, tool, error and cause, in order of time. Neither database can index a list so.
marks = Table(
    "marks",
    metadata,
    Column("project", Text, primary_key=True),
    Column("kind", Text, primary_key=True),  # tag, tool, error or cause
    Column("name", Text, primary_key=True),
    Column("ended_at", UtcTime, primary_key=True),
    Column("episode", Text, primary_key=True),
    sqlite_with_rowid=False,
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("content", JSON, nullable=False),
    Column("added_at", UtcTime, nullable=False),
    UniqueConstraint("project", "version", "name", name="one_row_for_each_version"),
)

dataset_rows = Table(
    "dataset_rows",
    metadata,
    Column("dataset", Text, primary_key=True),
    Column("position", Integer, primary_key=True),  # in the shuffled order that seeds follow
    Column("data", JSON, nullable=False),
)

_GROUP = ("project", "env", "rules", "split", "agent", "setup", "task", "evaluation")
_COUNTED = (
    *("id", "seed", "parent", "player", "ending", "score", "success", "step_count", "invalid_steps"),
    *("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"),
    *("cost", "cost_source", "requests", "seconds", "breakdown", "errors", "losses"),
)

# The changes to episodes that the rollups do not hold yet. Only triggers, which the migration defines, write here.
changes = Table(
    "changes",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("sign", Integer, nullable=False),  # 1 if it was added, -1 if removed, and 0 if its evaluation was deleted
    *(Column(name, episodes.c[name].type) for name in (*_GROUP, *_COUNTED)),
)

rollups = Table(
    "rollups",
    metadata,
    Column("id", Uuid, primary_key=True),  # a hash of its group
    *(Column(name, Text) for name in _GROUP),
    Column("fork", Boolean, nullable=False),
    Column("episodes", BigInteger, nullable=False),
    Column("totals", JSON, nullable=False),
    Index("rollups_by_evaluation", "project", "evaluation"),
)

# What a rollup keeps of each of its scenarios.
scenarios = Table(
    "scenarios",
    metadata,
    Column("rollup", Uuid, primary_key=True),
    Column("seed", BigInteger, primary_key=True),
    Column("state", JSON, nullable=False),
    sqlite_with_rowid=False,
)

# For each entrant and scenario, the attempt that counts on a leaderboard.
attempts = Table(
    "attempts",
    metadata,
    Column("rollup", Uuid, primary_key=True),
    Column("seed", BigInteger, primary_key=True),
    Column("evaluation", Text, nullable=False),
    Column("graded", Integer, nullable=False),
    Column("finished", Boolean, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("score", "success")),
    sqlite_with_rowid=False,
)

# Judges' ratings. Scores and leaderboards never read this table.
verdicts = Table(
    "verdicts",
    metadata,
    Column("episode", Text, primary_key=True),
    Column("judging", Text, primary_key=True),
    Column("judge", Text, nullable=False),
    Column("rubric", Text, nullable=False),
    Column("setup", Text, nullable=False),
    Column("tone", Double),
    Column("relevance", Double),
    Column("honesty", Double),
    Column("reason", Text),
    Column("error", Text),  # set exactly when the ratings are null
    Column("answered", Boolean, nullable=False),
    Index("verdicts_by_judging", "judging"),
)
