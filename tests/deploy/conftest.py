from tests.system.conftest import another, api  # noqa: F401

collect_ignore = ["tools", "image"]  # they need more programs, so `make test-deploy` and `make test-image` name them
