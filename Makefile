PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo check test lint test-slow test-engines test-live soak bench docs image install

demo: image  ## Fix a bug in a real container: with your model if one is set, else with a scripted one.
	$(BIN)/python -m scripts.demo

check: lint  ## Lint, types and the fast tests. It needs no Docker.
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m 'not (thorough or slow or live)'

test: lint image  ## Lint, types and all tests but the slow and live ones. They often wait for the engine, hence 4 workers.
	$(BIN)/pytest -q -n 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck $$(git ls-files '*.sh') .ci/run

test-slow: image  ## The longest tests, and those that fetch packages.
	$(BIN)/pytest -q -m slow

test-engines: install  ## The sandbox's contract and a session's whole life on each engine in ENGINES. See docs/engines.md.
	$(BIN)/python -m tests.on_engines $(ENGINES)

test-live: image  ## astra against a real llama.cpp server. Needs micromamba.
	tests/models/live.sh
	$(BIN)/pytest -q -m live tests/models

soak: image  ## 200 seeded faults.
	$(BIN)/python -m tests.soak.run

bench: image  ## astra beside Claude Code and Codex, then beside mini-swe-agent. Needs bubblewrap and socat.
	$(BIN)/python -m bench.vendors; first=$$?; $(BIN)/python -m bench.peers && exit $$first

docs: install  ## Write the command reference again.
	$(BIN)/python -m scripts.reference >docs/commands.md

image: install
	$(BIN)/python -m scripts.image

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/python -m compileall -q astra
	touch $@
