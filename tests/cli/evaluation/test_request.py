import json

import pytest

from opsgym import InvalidInput
from opsgym.settings import ModelEndpoint, Settings
from opsgym_cli.evaluation import env_defaults
from opsgym_cli.evaluation.models import settings_for_evaluation
from opsgym_cli.evaluation.request import read_arguments

OPENAI, HF, OWN = "https://api.openai.com/v1", "https://router.huggingface.co/v1", "http://localhost:8080/v1"
pytestmark = pytest.mark.usefixtures("variables")

KEYS = {"OPENAI_API_KEY": "a", "HF_TOKEN": "b"}
MODEL_FIELDS = {"model": "m", "base_url": OWN, "actions": "json"}


@pytest.mark.parametrize(
    ("given", "flags", "expected"),
    [
        ({"OPENAI_MODEL": "m"}, {}, ("m", OPENAI, "OPENAI_API_KEY")),
        ({"OPENAI_MODEL": "m", "OPENAI_BASE_URL": OWN}, {}, ("m", OWN, "OPENAI_API_KEY")),
        ({"MODEL_NAME": "m"}, {}, ("m", HF, "HF_TOKEN")),
        ({"MODEL_NAME": "m", "API_BASE_URL": OWN, "OPENAI_BASE_URL": OPENAI}, {}, ("m", OWN, "HF_TOKEN")),
        ({"MODEL_NAME": "m", "API_BASE_URL": OPENAI}, {}, ("m", OPENAI, "OPENAI_API_KEY")),
        ({"MODEL_NAME": "m", "API_BASE_URL": f"{OWN}/hf", "OPENAI_BASE_URL": OWN}, {}, ("m", f"{OWN}/hf", "HF_TOKEN")),
        ({"MODEL_NAME": "m", "API_BASE_URL": OWN, "OPENAI_BASE_URL": OWN}, {}, ("m", OWN, "HF_TOKEN")),
        ({"LH360_MODEL": "m", "LH360_BASE_URL": OWN}, {}, ("m", OWN, None)),
        ({"LH360_MODEL": "z", "MODEL_NAME": "y", "OPENAI_MODEL": "m"}, {}, ("m", OPENAI, "OPENAI_API_KEY")),
        ({"OPENAI_MODEL": "x"}, {"model": "m"}, ("m", OPENAI, "OPENAI_API_KEY")),
        ({"OPENAI_MODEL": "m", "OPENAI_BASE_URL": OPENAI}, {"base_url": OWN}, ("m", OWN, None)),
        ({}, {"model": "m", "base_url": f"{OPENAI[:-3]}.example/v1"}, ("m", f"{OPENAI[:-3]}.example/v1", None)),
        ({}, {"model": "m", "base_url": OWN, "api_key_env": "MINE"}, ("m", OWN, "MINE")),
    ],
)
def test_a_key_goes_only_to_its_own_endpoint(variables, given, flags, expected):
    variables.update(KEYS | given)
    fields = env_defaults.endpoint(read_arguments("logistics", flags, None).endpoint)
    assert (fields["model"], fields["base_url"], fields.get("api_key_env")) == expected


def test_a_named_agent_is_not_replaced_by_a_model_in_the_environment(variables):
    variables.update({"OPENAI_MODEL": "m", "LH360_TEMPERATURE": "0.2", "LH360_MAX_RETRIES": "1", **KEYS})
    policy, model = (read_arguments("logistics", flags, None) for flags in ({"agent": ["baseline"]}, {}))
    assert (policy.request.agent, policy.endpoint, policy.request.sampling.temperature) == ("baseline", {}, None)
    assert (model.request.sampling.temperature, env_defaults.endpoint(model.endpoint)["max_retries"]) == (0.2, 1)


def test_flags_outrank_the_file_which_outranks_variables(variables, tmp_path):
    variables.update({"ENV_SEED": "1", "BASELINE_SEED": "9"})
    (file := tmp_path / "e.yml").write_text(
        "Env: office, spatial\nseed: 2\ntoken-cap: 50\nsampling: {top_p: .5}\ntags: 2026"
    )
    assert [
        read_arguments(*each, None).request.seed for each in (("all", {}), (str(file), {}), (str(file), {"seed": 0}))
    ] == [1, 2, 0]
    request = read_arguments(str(file), {"temperature": 0}, None).request
    assert (request.env, request.token_cap, request.tags) == (["office", "spatial"], 50, ["2026"])
    assert request.sampling.model_dump(exclude_none=True) == {"temperature": 0, "top_p": 0.5}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("env: all\nepisode: 5", "Unknown key 'episode'"),
        ("env: all\ntask: a\ntasks: b", "sets tasks twice"),
        ("env: all\ntoken_cap: 1,000", "token_cap"),
        ("episodes: 5", "env"),
        ("env,episodes\nlogistics,5", "key: value"),
    ],
)
def test_a_bad_evaluation_file_names_its_cause(tmp_path, content, cause):
    (file := tmp_path / "e.yaml").write_text(content)
    with pytest.raises(InvalidInput, match=cause):
        read_arguments(str(file), {}, None)


@pytest.mark.parametrize(
    ("in_file", "flags", "agent", "endpoint"),
    [
        (MODEL_FIELDS, {"agent": ["mine"]}, "mine", {}),
        (MODEL_FIELDS, {"agent": ["baseline"]}, "baseline", {}),
        (MODEL_FIELDS, {"agent": ["mine"], "max_concurrency": 1}, "mine", {"max_concurrency": 1}),
        (MODEL_FIELDS, {"agent": ["a-label"]}, "a-label", MODEL_FIELDS),
        (MODEL_FIELDS | {"agent": "a-label"}, {"model": "n"}, "n", MODEL_FIELDS | {"model": "n"}),
        ({"agent": "baseline"}, {"model": "n=1"}, "n=1", {"model": "n=1"}),
        ({"agent": "mine", "actions": "json"}, {}, "mine", {"actions": "json"}),
        ({"agent": "a-label", "actions": "json"}, {}, "a-label", {"actions": "json", "model": "variable"}),
    ],
)
def test_no_other_model_plays_under_a_known_agents_name(variables, tmp_path, in_file, flags, agent, endpoint):
    variables["OPENAI_MODEL"] = "variable"
    (file := tmp_path / "e.json").write_text(json.dumps({"env": "logistics"} | in_file))
    arguments = read_arguments(str(file), flags, None, ["mine"])
    assert (arguments.request.agent, arguments.endpoint) == (agent, endpoint)


@pytest.mark.parametrize("naming", [{"agent": ["mine"]}, {"model": "mine"}])
def test_a_flag_changes_one_field_of_a_configured_model(variables, naming):
    variables.update({"OPENAI_MODEL": "variable", "OPENAI_BASE_URL": OPENAI})
    mine = ModelEndpoint(base_url=OWN, model="served")
    arguments = read_arguments("logistics", naming | {"max_concurrency": 1}, None, ["mine"])
    assert settings_for_evaluation(Settings(models={"mine": mine}), arguments, None).models == {
        "mine": mine.replace(max_concurrency=1)
    }


def test_a_folder_with_an_equals_sign_is_no_role(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=2").mkdir()
    agents = [
        read_arguments("supply", {"agent": [each]}, None).request.agent for each in ("a/lr=1", "lr=2", "center=lr=2")
    ]
    assert agents == ["a/lr=1", "lr=2", {"center": "lr=2"}]


def test_a_tag_is_kept_as_a_filter_takes_it_and_an_empty_task_is_refused():
    request = read_arguments("logistics", {"tag": ["a,b"], "task": ["c, d"]}, None).request
    assert (request.tags, request.tasks) == (["a,b"], ["c", "d"])
    with pytest.raises(InvalidInput, match="name is empty"):
        read_arguments("logistics", {"task": [""]}, None)
