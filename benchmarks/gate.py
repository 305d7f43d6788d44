"""How often the gate fails, with a margin of 0, over 200 seeded pairs of agents for each drop and size.

`reference` and `noop` each play 1,000 `logistics` scenarios once. In each episode, an agent then gets the score of one
of the two at random: the old agent gets `reference`'s 80% of the time, and the new agent less often. So an agent's
failures do not repeat from run to run, which is the hardest case for a paired comparison.
"""

import random
from statistics import fmean

from opsgym.api.scores import Side
from opsgym.envs.logistics import Logistics
from opsgym.episode import Episode
from opsgym.statistics import Sample
from opsgym_storage.analytics import gate
from opsgym_storage.analytics.comparisons import Repeats, difference

PAIRS, SCENARIOS, OLD_SHARE = 200, (20, 60, 300, 1000), 0.8
DROPS = (0, 0.05, 0.1, 0.2, 0.4)


def score(policy, number):
    env = Logistics(list(Logistics.tasks)[number % len(Logistics.tasks)])
    episode, rng = Episode.start(env, "test", number), random.Random(number)
    while not episode.progress.done:
        action = env.policies[policy](episode.observe(), rng)
        episode = episode.end("ended_by_caller") if action is None else episode.step(action)[0]
    return episode.progress.grade["score"]


def fails(rng, scenarios, new_share):
    pairs = [
        tuple(Repeats(graded=1, total=good if rng.random() < share else bad) for share in (OLD_SHARE, new_share))
        for good, bad in scenarios
    ]
    sides = (Side(evaluation=name, agent=name, status="completed", unpaired=0, trials=len(pairs)) for name in "AB")
    gaps = Sample.of(new.total - old.total for old, new in pairs)
    return gate.decide(*sides, difference(pairs), gaps, 0).outcome != "passed"


if __name__ == "__main__":
    scores = [(score("reference", each), score("noop", each)) for each in range(max(SCENARIOS))]
    gap, rng = fmean(good - bad for good, bad in scores), random.Random(0)
    print("scenarios", *(f"drop {drop}" for drop in DROPS), sep="\t")
    for size in SCENARIOS:
        rates = (fmean(fails(rng, scores[:size], OLD_SHARE - drop / gap) for _ in range(PAIRS)) for drop in DROPS)
        print(size, *(f"{each:.1%}" for each in rates), sep="\t")
