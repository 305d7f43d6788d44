"""The benchmark's episode as a chat, for harnesses that call opsgym's rules in their own process."""

from opsgym.envs.logistics import Logistics
from opsgym.episode import Episode


class Chat:
    def __init__(self, seed):
        self.env = Logistics("order_tracking")
        self.episode = Episode.start(self.env, "test", seed)
        self.opening = self.env.describe(self.episode.observe(), None)

    def play(self, tool, arguments):
        """Plays one tool call, and returns the text of its result."""
        self.episode, info = self.episode.step(self.env.action_from_call(tool, arguments))
        return self.env.describe(self.episode.observe(), info)
