PYTHON ?= python3
BIN := .venv/bin
# A new folder each time, since a run is never overwritten.
ifndef OUT
OUT := runs/demo-$(shell date +%Y%m%d-%H%M%S)
endif
export OUT

.PHONY: setup demo test lint bench docs

setup: .venv/.installed

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -I helm_rllib/envs/system_libraries.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/helm-rllib train quickstart --out "$$OUT"
	$(BIN)/helm-rllib evaluate "$$OUT" --episodes 200 --video "$$OUT/video.mp4"

test: setup
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: setup
	$(BIN)/python -m benchmarks.speed

docs: setup
	$(BIN)/zensical build --strict

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
