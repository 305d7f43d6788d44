"""Exports of stored episodes, as JSONL, CSV, Parquet, ATIF or training sets."""
