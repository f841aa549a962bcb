PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test quick lint

# The report is forced, so that a run with nothing to redo still ends with its answer.
run: .venv/installed
	.venv/bin/dvc repro --quiet evaluate ratings
	@.venv/bin/dvc repro --quiet --force --single-item report

test: .venv/installed-dev
	.venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

quick: .venv/installed-dev
	.venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow"

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# A recent pip resolves and unpacks much faster than the one that comes with Python 3.11.
.venv/bin/pip:
	$(PYTHON) -m venv --upgrade-deps .venv

.venv/installed: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install $(PIP_OPTIONS) --editable .
	touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install $(PIP_OPTIONS) --editable '.[dev]'
	touch $@ .venv/installed
