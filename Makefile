PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt
# Debian puts nats-server in /usr/sbin, which is not on every user's PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin

.PHONY: demo test test-outside lint e2e bench dev nats-server

demo: .venv/runtime nats-server ## Run the support desk and show the way that each ticket took
	@$(BIN)/python examples/support_desk/demo.py

test: dev ## Everything that needs only Python and nats-server
	$(BIN)/pytest -q -n 3 --dist loadfile $(ARGS)

test-outside: dev ## Tests against a model server, Chromium, Prometheus and Helm, and the fault test
	$(BIN)/pytest -q -m outside $(ARGS)

e2e: .venv/dev ## Tests on the cluster that KUBECONFIG names
	$(BIN)/pytest -q -m e2e tests/e2e $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: dev ## rpc, chain5 and diamond through the gateway
	$(BIN)/python -m benchmarks.speed $(ARGS)

dev: .venv/dev nats-server

nats-server:
	@command -v nats-server >/dev/null || scripts/install-nats-server

.venv/runtime: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/dev: .venv/runtime
	$(PIP) --editable '.[operator,a2a,mcp,otel,dev]'
	@touch $@
