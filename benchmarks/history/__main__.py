import argparse
import gc

from benchmarks import history
from benchmarks.history.measures import measure

parser = argparse.ArgumentParser(description=history.__doc__)
parser.add_argument("--episodes", type=int, default=1_000_000, help="At least 1,000,000.")
parser.add_argument("--exported", type=int, default=100_000, help="Fewer make the run much shorter.")
arguments = parser.parse_args()
gc.set_threshold(20_000)  # as in a worker, whose archiving and folding this process does
measure(arguments.episodes, arguments.exported)
