"""Marks for the gateway's tests."""

import pytest

# `api` runs a test against a local server and a deployment. One is enough where both would run the same code.
local_only = pytest.mark.parametrize("api", ["local"], indirect=True)
