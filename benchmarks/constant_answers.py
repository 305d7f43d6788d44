"""Evaluates agents that always give the same reply, as a lower reference for `opsgym compare`."""

import argparse

from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_cli.connect import connect
from opsgym_cli.evaluation.progress import follow
from opsgym_cli.training import weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("task")
    parser.add_argument("replies", nargs="+", help="Each an action as JSON, which is also the agent's name.")
    parser.add_argument("--episodes", type=int, default=100)
    flags = parser.parse_args()

    def complete(request: Json) -> Json:
        return {"choices": [{"message": {"content": request["model"]}, "finish_reason": "stop"}]}

    with weights.serve_completions(complete, "") as endpoint:
        models = {reply: endpoint.replace(model=reply) for reply in flags.replies}
        with connect(None, Settings.load().model_copy(update={"models": models}), evaluates=True) as client:
            for reply in models:
                begun = client.evaluate(flags.env, reply, tasks=[flags.task], episodes=flags.episodes)
                result = follow(client, begun, quiet=True, show=None)
                print(f"{result.summary.overall.mean_score:.3f} {result.id} {reply}")


if __name__ == "__main__":
    main()
