"""A rollout's tokens are the ones that were sampled, between what an evaluation would have sent."""

import json

import pytest

from opsgym import registry
from opsgym.agents.messages import Transcript
from opsgym.agents.schemas import as_functions
from opsgym.api.episodes import Step
from opsgym.episode import Episode, policy_action
from opsgym.training import weights
from opsgym.training.chat_format import ChatFormat, Reply
from opsgym.training.rollouts import EpisodePlayer
from opsgym.types import Scenario

ENV = registry.find("logistics")("order_tracking")


@pytest.fixture(scope="module")
def loaded(tiny):
    return weights.load(tiny)


def reference_steps():
    episode, steps = Episode.start(ENV, "train", 5), []
    first = episode.observe()
    while not episode.progress.done:
        action = policy_action(ENV.policies["reference"], Scenario(ENV.name, ENV.task, "train", 5), episode)
        episode, info = episode.step(action)
        seen = {"observation": episode.observe(), "reward": 0, "info": info, "done": episode.progress.done}
        steps.append(Step(step=len(steps) + 1, action=action, **seen))
    return first, steps


def play(chat, replies, **settings):
    script = iter(replies)
    [[rollout]] = EpisodePlayer(ENV, chat, **settings).groups([5], 1, lambda prompts: [Reply(next(script))])
    return rollout


def own(rollout):
    return [token for token, is_own in zip(rollout.completion, rollout.is_own, strict=True) if is_own]


@pytest.mark.parametrize("native_tools", [False, True])
def test_a_rollout_reads_as_the_chat_template_writes_the_episode(loaded, native_tools):
    tokenizer, (first, steps) = loaded[1], reference_steps()
    calls = [{"name": each.action["tool"], "arguments": each.action["parameters"]} for each in steps]
    as_calls = [f"<tool_call>\n{json.dumps(each)}\n</tool_call>" for each in calls]
    texts = as_calls if native_tools else [json.dumps(each.action) for each in steps]
    # One token for each character, which the tokenizer itself would never give for this text.
    replies = [
        [token for each in text for token in tokenizer.encode(each)] + [tokenizer.eos_token_id] for text in texts
    ]

    rollout = play(ChatFormat(*loaded, native_tools=native_tools), replies)

    assert (rollout.reward, rollout.invalid, own(rollout)) == (1, 0, [token for each in replies for token in each])
    chat, tools = (
        Transcript(ENV, first, steps, native_tools).chat(),
        as_functions(ENV.tools()) if native_tools else None,
    )
    expected = tokenizer.apply_chat_template(chat, tools=tools, tokenize=False)
    assert tokenizer.decode(rollout.prompt + rollout.completion) == expected.rstrip()


def test_a_reply_that_is_cut_off_costs_a_step_and_is_closed_by_a_token_that_is_not_trained(loaded):
    tokenizer = loaded[1]
    tracking = tokenizer.encode(json.dumps(reference_steps()[1][0].action))
    rollout = play(
        ChatFormat(*loaded, native_tools=False), [tracking, [*tracking, tokenizer.eos_token_id]], max_turns=2
    )
    assert (rollout.completion[len(tracking)], rollout.is_own[len(tracking)]) == (tokenizer.eos_token_id, False)
    assert (rollout.steps, rollout.unparsed) == (2, 1) and 0 < rollout.reward < 0.5
    assert "cut off" in tokenizer.decode(rollout.completion)


def test_an_episode_that_outgrows_the_context_is_graded_as_it_stands(loaded):
    chat, tokenizer = ChatFormat(*loaded, native_tools=False), loaded[1]
    replies = [[*tokenizer.encode(json.dumps(each.action)), tokenizer.eos_token_id] for each in reference_steps()[1]]
    chat.window = len(play(chat, replies).prompt) + len(replies[0]) + 5
    rollout = play(chat, replies)
    assert rollout.completion == replies[0] and 0 < rollout.reward < 0.5
