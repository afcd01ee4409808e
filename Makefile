PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,slam]"
	@# The SLAM wheel links to these libraries. As root on Debian they are installed; `tapetum doctor` names them.
	@if ! $(BIN)/python -c "import pyorbslam3" 2>/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; \
	then apt-get update -qq && apt-get install -y -qq libopengl0 libegl1 libglx0 libsm6 libx11-6 libxext6; fi
	touch $@

demo: install
	$(BIN)/tapetum demo

test: install
	PATH="$(CURDIR)/.tools/seaweedfs/bin:$(CURDIR)/.tools/compose/bin:$$PATH" $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

benchmark: install
	PATH="$(CURDIR)/.tools/seaweedfs/bin:$$PATH" $(BIN)/python -m benchmarks
