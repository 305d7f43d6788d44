import argparse
import gc
import os
import platform
import resource

import uvloop

from benchmarks import speed
from benchmarks.speed import cluster, crowds, history, library, rates, steady

MEASURES = {
    each.__name__: each
    for each in (
        library.in_process,
        rates.rates,
        rates.alone,
        crowds.sockets,
        crowds.episodes,
        crowds.overload,
        cluster.cluster,
        steady.steady,
        history.history,
    )
}

parser = argparse.ArgumentParser(description=speed.__doc__)
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}; all if omitted")
parser.add_argument("--rounds", type=int, default=5, help="runs of a measure; steady lasts two minutes for each")
parser.add_argument("--seconds", type=float, default=6, help="of one run")
arguments = parser.parse_args()
if unknown := set(arguments.measures) - set(MEASURES):
    parser.error(f"there is no measure {min(unknown)}")

most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
gc.set_threshold(20_000, 10, 10**6)
print(f"Python {platform.python_version()} on {os.cpu_count()} cores of {platform.machine()}")
for name in arguments.measures or MEASURES:
    print(f"\n{name}")
    uvloop.run(MEASURES[name](arguments.rounds, arguments.seconds))
