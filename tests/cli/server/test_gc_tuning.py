import subprocess
import sys

PROGRAM = """
import gc, threading, weakref
from opsgym_cli.server import gc_tuning

class Cycle:
    def __init__(self):
        self.me, self.gone = self, threading.Event()
        weakref.finalize(self, self.gone.set)

gc_tuning.tune_gc()
assert Cycle().gone.wait(30), "a young cycle is collected with no further allocation"

old = Cycle()
gc.collect()
gone = old.gone
del old
assert Cycle().gone.wait(30) and not gone.is_set(), "an old one stays while the heap is steady"
grown = [[] for _ in range(200_000)]
assert gone.wait(30), "the old one is collected once the heap has grown"
"""


def test_young_cycles_are_collected_on_a_timer_and_old_ones_when_the_heap_grows():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
