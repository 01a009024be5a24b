PYTHON ?= python3
CORES ?= 2
# cpu, cuda or rocm: which of envs/constraints-*.txt to install under.
PLATFORM ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda || { test -e /dev/kfd && echo rocm; } || echo cpu)
BIN := .venv/bin

.PHONY: demo test lint install docs

demo: install
	$(BIN)/snakemake --cores $(CORES)

# One worker more than there are cores, since the Slurm tests mostly wait.
test: .venv/tested-with
	$(BIN)/pytest -n $$(($(CORES) + 1)) --dist loadgroup --no-loadscope-reorder --durations 15

lint: .venv/tested-with
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python -m tokenonce.config.reference > docs/config.md

install: .venv/installed

.venv/installed: pyproject.toml envs/constraints-$(PLATFORM).txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/constraints-$(PLATFORM).txt --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/tested-with: .venv/installed
	$(BIN)/pip install --quiet --constraint envs/constraints-$(PLATFORM).txt --editable '.[test]'
	touch $@
