"""Exports of stored episodes, as JSONL, CSV or training sets."""
