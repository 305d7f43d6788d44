from types import SimpleNamespace

from opsgym.types import Progress
from opsgym_gateway.auth import Caller
from opsgym_gateway.episodes.cache import EpisodeCache
from opsgym_storage.redis.snapshots import Snapshot


def keep(copies, name, size, ending=None):
    origin, progress = SimpleNamespace(id=name, project="ours", env="logistics"), Progress(ending=ending)
    copies.keep(Snapshot(origin, progress, None, None, "token", 0, size), SimpleNamespace(progress=progress))


def held(copies, project="ours"):
    return "".join(name for name in "abcde" if copies.get(Caller(project), name))


def test_the_copy_that_has_waited_longest_makes_room():
    copies = EpisodeCache(30_000)
    for name in "abcad":
        keep(copies, name, 10_000)
    assert (held(copies), held(copies, "theirs")) == ("acd", "")
    keep(copies, "e", 20_000)
    assert held(copies) == "de"


def test_an_episode_that_is_over_or_too_large_takes_no_room():
    copies = EpisodeCache(30_000)
    keep(copies, "a", 30_001)
    keep(copies, "b", 10_000)
    keep(copies, "b", 10_000, "completed")
    keep(copies, "c", 30_000)
    assert held(copies) == "c"


def test_tiny_states_are_not_kept_without_bound():
    copies = EpisodeCache(5000)
    for name in "abcde":
        keep(copies, name, 2)
    assert held(copies) == "de"
