import argparse
import platform

from benchmarks import in_process
from benchmarks.in_process.comparison import RELEASED, compare

parser = argparse.ArgumentParser(description=in_process.__doc__)
parser.add_argument("envs", nargs="*", metavar="ENV", help=f"of {', '.join(RELEASED)}; all if omitted")
parser.add_argument("--episodes", type=int, default=200, help="for each task")
parser.add_argument("--rounds", type=int, default=9)
parser.add_argument("--profile", action="store_true", help="also print where today's time goes")
arguments = parser.parse_args()
print(f"Python {platform.python_version()} on {platform.machine()}")
compare(arguments.envs or RELEASED, arguments.episodes, arguments.rounds, profiled=arguments.profile)
