"""`opsgym audit`"""

import json
import logging
import os
from typing import Annotated

import typer

from opsgym.errors import InvalidInput
from opsgym_cli.options import AsJson, ConfigFile, Tasks


def audit(
    env: Annotated[str | None, typer.Argument(metavar="ENV", help="The environment. All of them if omitted.")] = None,
    task: Tasks = None,
    seeds: Annotated[int, typer.Option(min=1, max=10_000, help="The number of scenarios for each task.")] = 200,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Check that an environment's scores cannot be earned without doing the job. Exits with 1 if a check fails."""
    from opsgym import registry
    from opsgym.audit import check_env
    from opsgym_cli.config_files import read_configs
    from opsgym_cli.render import audits

    if task and not env:
        raise InvalidInput("missing_environment", "--task needs an environment, as in: opsgym audit ENV --task T")
    names = [env] if env else registry.names()
    env_classes = {name: registry.find(name) for name in names}
    configs = read_configs(config, env)
    logging.disable(logging.ERROR)  # the report names a grader's exception, so its traceback is not logged
    reports = []
    for name, env_class in env_classes.items():
        report = check_env(env_class, tasks=task, seeds=seeds, config=configs.get(name), processes=os.cpu_count() or 1)
        reports.append(report)
        if not as_json:
            audits.show_audit(report)
    passed = all(each.passed for each in reports)
    if as_json:
        print(json.dumps({"passed": passed, "reports": [each.model_dump(mode="json") for each in reports]}))
    else:
        print("The audit passed." if passed else "The audit FAILED.")
    raise typer.Exit(0 if passed else 1)
