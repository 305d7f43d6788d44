import pytest

import opsgym
from tests.support.api import TRACK


def test_step_says_what_it_takes_in_place_of_an_id(local):
    with opsgym.Client(local.url) as client, pytest.raises(opsgym.InvalidInput, match=r"last reply.*client\.episode"):
        client.step(client.start("logistics").id, TRACK)


def test_two_different_keys_are_refused_and_one_in_the_url_beats_the_variable(deployed, monkeypatch):
    with pytest.raises(opsgym.InvalidInput, match="Give only one"):
        opsgym.Client(deployed.url, api_key="another")
    monkeypatch.setenv("OPSGYM_API_KEY", "another")
    for settings in ({}, {"api_key": deployed.key}):
        with opsgym.Client(deployed.url, **settings) as client:
            assert client.environments()
