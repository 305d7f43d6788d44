"""Turns a request that names a dataset into one for its environment's `dataset` task."""

from opsgym.api.datasets import Dataset
from opsgym.api.episodes import NewEpisode
from opsgym.api.evaluations import EVERY_ENV, NewEvaluation
from opsgym.choices import DATASET_TASK
from opsgym.errors import InvalidInput
from opsgym.types import Json, Split


def episode_on(dataset: Dataset, request: NewEpisode) -> NewEpisode:
    options = _options(dataset, [request.task] if request.task else [], request.options, request.split)
    return request.replace(task=DATASET_TASK, options=options)


def evaluation_on(dataset: Dataset, request: NewEvaluation) -> tuple[NewEvaluation, Json]:
    """The request with its version and its number of rows fixed, and the options of its task."""
    names = [request.env] if isinstance(request.env, str) else request.env
    if len(names) != 1 or names == [EVERY_ENV]:
        raise InvalidInput("invalid_request", "A dataset is played in one environment. Name only that.")
    options, rows = _options(dataset, request.tasks, request.options, request.split), dataset.splits[request.split]
    if "episodes" not in request.model_fields_set:
        request = request.replace(seed=0, episodes=rows)
    elif request.seed + request.episodes > rows:
        detail = (
            f"The {request.split} split of {dataset.name} has {rows:,} rows, too few for {request.episodes:,} episodes "
            f"from seed {request.seed:,}. Leave out `episodes` to play every row once, or repeat rows with `trials`."
        )
        raise InvalidInput("too_few_rows", detail)
    return request.replace(env=names[0], dataset=f"{dataset.name}@{dataset.version}"), options


def _options(dataset: Dataset, tasks: list[str], options: Json, split: Split) -> Json:
    if options or set(tasks) - {DATASET_TASK}:
        raise InvalidInput("invalid_request", "A dataset sets the task and the options. Leave those out.")
    if split not in dataset.splits:
        raise InvalidInput.unknown("split", split, dataset.splits)
    return dataset.options().model_dump(mode="json")
