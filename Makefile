PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
# pip installs what the demo needs. uv, which is ten times as quick, installs what development adds.
UV := $(BIN)/uv --quiet
# With `exec`, no shell stands between make and pytest, so pytest gets make's signals and sees it die.
PYTEST := exec $(BIN)/pytest --exit-with-parent
# More processes than two cores have, because the tests often wait for a lease, a timeout or a server.
PROCESSES ?= 4
PARALLEL_PYTEST = $(PYTEST) --numprocesses $(PROCESSES) --dist loadfile --no-loadscope-reorder
PEERS := openenv openenv-core mcp openai-agents langgraph
HARNESSES := inspect-ai verifiers

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: .env demo test test-slow test-night test-faults test-web test-train test-deploy test-image bench bench-harnesses test-peers test-wheel peers harnesses wheel servers lint format constraints

demo: .venv/.installed
	$(BIN)/opsgym eval desk --task ticket --task conversation --agent baseline --episodes 50
	@echo
	@echo "To follow each cause to its step, run $(BIN)/opsgym serve and open http://localhost:8000/#/evaluations"

test: .venv/.dev
	@scripts/install-servers
	$(PARALLEL_PYTEST) -m "not slow" $(ARGS)

# Long outages, fault and fuzz runs, full audits and the manual's examples.
test-slow: .venv/.dev
	@scripts/install-servers
	$(PARALLEL_PYTEST) -m slow $(ARGS)

# `make test-slow` runs this test with 100 trials.
test-night: .venv/.dev
	@scripts/install-servers
	TEST_TRIALS=1000 $(PYTEST) tests/system/test_unreliable_endpoint.py

# `make test-slow` plays a short run. SEED=N chooses other faults and other play.
test-faults: .venv/.dev
	@scripts/install-servers
	$(BIN)/python -m tests.faults $(if $(SEED),--seed $(SEED)) $(ARGS)

# OpenEnv's server gets the event loop and the HTTP parser that the gateway has.
bench: .venv/.dev .venv/peers/openenv/.installed
	@scripts/install-servers
	$(UV) pip install --python .venv/peers/openenv --constraint constraints.txt uvloop httptools
	$(BIN)/python -m benchmarks.speed $(ARGS)

# The other harnesses that benchmarks/worker.py measures. Inspect needs openai for an OpenAI-compatible endpoint.
bench-harnesses: .venv/peers/inspect-ai/.installed .venv/peers/verifiers/.installed
	$(UV) pip install --python .venv/peers/inspect-ai openai==3.76.1

# The web app's lint, and then the app in Chromium.
test-web: .venv/.dev
	@scripts/install-browser
	.tools/biome ci --error-on-warnings
	$(PYTEST) tests/web $(ARGS)

# Real SFT and GRPO steps on a tiny model, in a virtual environment that has torch.
test-train: .venv/train/.installed
	exec .venv/train/bin/pytest --exit-with-parent tests/train $(ARGS)

# pip fetches torch, so that its configuration can choose a build for the CPU.
.venv/train/.installed: tests/train/constraints.txt .venv/.dev
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(BIN)/python -m pip --python $(@D) install --quiet --disable-pip-version-check --no-compile --no-deps $$(grep '^torch==' $<)
	$(UV) pip install --python $(@D) --constraint constraints.txt --constraint $< --editable '.[dev,train]'
	@touch $@

# Compose, Kubernetes, the proxy, the alerts and the Spaces, each checked by the real program.
test-deploy: .venv/.dev .venv/peers/openenv/.installed
	@scripts/install-servers
	@scripts/install-deploy-tools
	$(PYTEST) tests/deploy/tools $(ARGS)

# Needs root, buildah and debootstrap, and takes minutes, so CI leaves it out.
test-image: .venv/.dev
	$(PYTEST) tests/deploy/image $(ARGS)

# Other projects' clients, each in a virtual environment of its own, since their dependencies clash.
test-peers: .venv/.dev peers harnesses
	@scripts/install-servers
	$(PYTEST) tests/peers $(ARGS)

peers: $(PEERS:%=.venv/peers/%/.installed)

# An agent program runs in the same process as opsgym, so these two get opsgym beside their framework.
.venv/peers/openai-agents/.installed .venv/peers/langgraph/.installed: .venv/peers/%/.installed: tests/peers/versions.txt .venv/.dev
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D) --constraint constraints.txt --editable . $$(grep '^$*==' $<)
	@touch $@

# opsgym as it is now goes beside each harness. The harness is installed last, since verifiers needs an older openai.
harnesses: $(HARNESSES:%=.venv/peers/%/.installed)
	for name in $(HARNESSES); do \
		$(UV) pip install --python .venv/peers/$$name --reinstall-package opsgym . && \
		$(UV) pip install --python .venv/peers/$$name $$(grep "^$$name==" tests/peers/versions.txt) || exit; done

.venv/peers/%/.installed: tests/peers/versions.txt | .venv/.dev
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D) $$(grep '^$*==' $<)
	@touch $@

# The stack from a wheel with no development packages beside it, as the image has it.
test-wheel: .venv/.dev wheel
	@scripts/install-servers
	COMMAND_UNDER_TEST="$(CURDIR)/.venv/wheel/bin/opsgym" $(PYTEST) tests/gateway/routes/test_evaluations.py tests/cli/test_installed.py tests/cli/test_own_agent.py

# uv builds the sdist, and the wheel from that.
wheel: .venv/.dev
	rm -rf .venv/dist && $(UV) build --python $(BIN)/python --out-dir .venv/dist
	$(UV) venv --clear --python $(BIN)/python .venv/wheel
	$(UV) pip install --python .venv/wheel --constraint constraints.txt --reinstall-package opsgym .venv/dist/*.whl

servers:
	@scripts/install-servers

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.dev
	$(BIN)/ruff check --fix --exit-zero --quiet .
	$(BIN)/ruff format .

# Pins the newest versions that resolve together.
constraints:
	rm -rf .venv && $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

# Adds each secret that the file lacks, and keeps what it has.
.env:
	@umask 077 && touch $@ && for name in POSTGRES_PASSWORD REDIS_PASSWORD OPSGYM_SERVICE_TOKEN OPSGYM_WORKER_TOKEN OPSGYM_SPLIT_SECRET; do \
		LC_ALL=C grep -Eq "^[^#A-Z]*$$name *= *[^[:space:]]" $@ && continue; \
		[ -z "$$(tail -c1 $@)" ] || echo >> $@; \
		echo "$$name=$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >> $@; done

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"opsgym needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) uv
	$(UV) pip install --python .venv --constraint constraints.txt --editable '.[dev]'
	@touch $@
