"""Parts of the contract that the audit does not check, for every built-in environment."""

import pytest

from tests.core.envs.playing import BUILT_IN, played

pytestmark = pytest.mark.parametrize("kind", BUILT_IN.values(), ids=list(BUILT_IN))


def test_an_empty_info_reads_as_the_opening(kind):
    env = kind()
    observation = played(env, "random", 0).episodes[0].observe()
    assert env.describe(observation, {}) == env.describe(observation, None)


def test_every_schema_has_a_root_that_openai_accepts(kind):
    for env in map(kind, kind.tasks):
        for schema in (env.reply_schema(), *(tool["parameters"] for tool in env.tools())):
            assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
