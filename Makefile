CHECK := scripts/check_platform.py
# The first supported Python on the PATH. Failing that it is python3, for which the check then gives the reason.
PYTHON ?= $(firstword $(foreach name,python3 python3.14,\
	$(shell $(name) $(CHECK) >/dev/null 2>&1 && echo $(name))) python3)
BIN := .venv/bin

.PHONY: install demo test test-slow lint benchmarks

install: $(BIN)/tagmine

demo: MODEL_NOTE = The demo then downloads the SigLIP model (815 MB) into $${HF_HOME:-~/.cache/huggingface}, once.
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

$(BIN)/pip3.14:
	@"$(PYTHON)" $(CHECK)
	@test ! -e $(BIN)/pip || { echo ".venv was made with another Python than 3.14. Delete it, and run make again." >&2; exit 1; }
	"$(PYTHON)" -m venv .venv

$(BIN)/tagmine: pyproject.toml constraints.txt | $(BIN)/pip3.14
	@echo "Installing into .venv: this downloads about 450 MB of Python packages, which take 1.6 GB there."
	@$(if $(MODEL_NOTE),echo "$(MODEL_NOTE)")
	$(BIN)/pip install -q --only-binary :all: -c constraints.txt -e .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip3.14
	@echo "Installing tagmine and the tools for its tests into .venv."
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@

.venv/torch-installed: .venv/dev-installed
	@echo "Installing PyTorch into .venv. On Linux it brings NVIDIA's libraries, and takes 5.7 GB."
	$(BIN)/pip install -q -c constraints.txt -e '.[torch]'
	@touch $@
