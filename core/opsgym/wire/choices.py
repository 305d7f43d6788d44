"""The words that history queries choose from. They stand apart so that the CLI starts without loading the models."""

from typing import Literal

Sort = Literal["newest", "oldest", "best", "worst", "longest", "shortest"]
Format = Literal["jsonl", "csv", "sft", "dpo"]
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
]
