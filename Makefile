PYTHON ?= python3
POSTGRES ?= 15
# PostgreSQL refuses to run as root, and no other user can enter root's home.
PROGRAMS ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/reconciler

BIN := .venv/bin
INSTALL := scripts/install-programs
PYTEST := $(BIN)/pytest -q
export PATH := $(PROGRAMS)/postgres-$(POSTGRES)/bin:$(PATH)
export TEST_PROGRAMS := $(PROGRAMS)
export TEST_POSTGRES := $(POSTGRES)

.PHONY: demo test test-seaweedfs mutations lint postgres servers

demo: postgres .venv/.product
	@$(BIN)/reconciler demo

test: lint servers
	$(PYTEST) -n 3

test-seaweedfs: servers
	@$(INSTALL) $(PROGRAMS)/seaweedfs seaweedfs
	TEST_S3=seaweedfs $(PYTEST) -n 2 tests/storage --ignore tests/storage/test_iam_policy.py

mutations: servers
	$(BIN)/python -m tests.mutations

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

postgres:
	@$(INSTALL) $(PROGRAMS)/postgres-$(POSTGRES) postgresql=$(POSTGRES) pgvector

servers: postgres .venv/.dev
	@$(INSTALL) $(PROGRAMS)/minio minio-server

.venv/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
