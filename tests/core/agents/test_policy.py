from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import Step
from opsgym.environment import Privileged
from opsgym.envs.spatial import Spatial
from opsgym.episode import Episode
from opsgym.types import Scenario


class Counted(Spatial):
    settled = 0

    def settle(self, *arguments):
        self.settled += 1
        return super().settle(*arguments)


def test_a_privileged_policy_sees_the_state_after_the_given_steps_and_plays_each_step_once():
    env, seen = Counted(config={"max_steps": 20}), []
    agent = PolicyAgent(
        env, Privileged(lambda state, rng: seen.append(state)), Scenario(env.name, env.task, "train", 0)
    )
    steps = [Step.model_construct(action={"answer": "none"})] * 12
    for played in range(13):
        agent.move({}, steps[:played])
    assert env.settled == 12

    other = [Step.model_construct(action=None), *steps]
    agent.move({}, other)
    for state, played in ((seen[-2], steps), (seen[-1], other)):
        episode = Episode.start(env, "train", 0)
        for step in played:
            episode, _ = episode.step(step.action)
        assert state == episode.state
