PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint benchmarks

install: $(BIN)/tagmine

demo: install
	$(BIN)/tagmine demo

test: .venv/dev-installed
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m 'not slow'

# The long tests, and those on Dask, and on the Flink, Spark and S3 server that .ci/install-tools installs.
test-slow: .venv/torch-installed
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -q -n 2 --dist loadgroup -m slow

lint: .venv/torch-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

benchmarks: .venv/torch-installed
	benchmarks/run_all.sh $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/tagmine: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tagmine into .venv, which takes a minute or two."
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# On Linux, PyTorch brings NVIDIA's libraries, which take 5.7 GB.
.venv/torch-installed: .venv/dev-installed
	$(BIN)/pip install -q -c constraints.txt -e '.[torch]'
	touch $@
