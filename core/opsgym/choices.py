"""The allowed values of flags and query parameters. They are here so that `opsgym --help` need not load Pydantic."""

from typing import Literal

DEFAULT_PROJECT = "default"  # the project of callers with no key
DATASET_TASK = "dataset"  # the task whose episodes are the rows of a user's dataset

Api = Literal["chat", "responses", "messages"]
Split = Literal["train", "validation", "test", "private"]
OPEN_SPLITS: tuple[Split, ...] = ("train", "validation", "test")  # anyone can generate these from the source
HELD_OUT_SPLITS: tuple[Split, ...] = ("test", "private")
Ending = Literal["completed", "step_limit", "loop", "ended_by_caller", "abandoned", "context_overflow", "errored"]
Status = Literal["queued", "running", "completed", "failed", "cancelled"]
Sort = Literal["newest", "oldest", "best", "worst", "longest", "shortest"]
Format = Literal["jsonl", "csv", "parquet", "atif", "rows", "sft", "dpo"]
Criterion = Literal["tone", "relevance", "honesty"]  # what a judge rates
Actions = Literal["tools", "json"]
Dimension = Literal[
    "env",
    "task",
    "split",
    "seed",
    "agent",
    "setup",
    "evaluation",
    "parent",
    "tag",
    "score",
    "success",
    "ending",
    "day",
    "tool",
    "error",
    "cause",
]
