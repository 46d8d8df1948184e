PYTHON ?= python3
VENV ?= .venv
STUBS ?= client

.PHONY: demo test lint bench stubs check-stubs

demo: $(VENV)/.demo
	$(VENV)/bin/python examples/demo.py

# One BLAS thread each, since pytest starts a process for every core.
test: $(VENV)/.test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV)/bin/pytest -n auto $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# Generated code rejects runtimes older than its generator: keep this pin at or below the minimum in pyproject.toml.
stubs: .venv-stubs/.ready
	.venv-stubs/bin/python -m grpc_tools.protoc -Iproto --python_out=$(STUBS) --pyi_out=$(STUBS) proto/asktell/v1/*.proto

check-stubs:
	output_directory=$$(mktemp -d) && $(MAKE) stubs STUBS=$$output_directory && diff -r -x __init__.py -x __pycache__ $$output_directory/asktell/v1 client/asktell/v1

.venv-stubs/.ready:
	$(PYTHON) -m venv .venv-stubs
	.venv-stubs/bin/pip install -q grpcio-tools==1.86.1
	touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -e ".[$*]"
	touch $@

# The baseline optimizers need PyTorch, so benchmarks use a separate virtual environment: make bench NAME=speed.rounds
bench: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks.$(NAME) $(ARGS)

.venv-bench/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -e ".[postgres]" torch==2.16.0 optuna greenlet pandas scikit-learn coco-experiment matplotlib
	touch $@
