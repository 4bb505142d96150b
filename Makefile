PYTHON ?= python3
POSTGRES ?= 15
# PostgreSQL refuses to run as root, and no other user can enter root's home.
PROGRAMS ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/reconciler

RAILS := ruby-railties ruby-activestorage ruby-activejob ruby-pg ruby-image-processing ruby-mini-magick ruby-aws-sdk-s3 imagemagick
BIN := .venv/bin
INSTALL := scripts/install-programs
# Python compiles what it imports, which is a small part of what is installed.
PIP_INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
PYTEST := $(BIN)/pytest -q -rfEs
export PATH := $(PROGRAMS)/postgres-$(POSTGRES)/bin:$(PATH)
export TEST_PROGRAMS := $(PROGRAMS)
export TEST_POSTGRES := $(POSTGRES)
# The tests start the product hundreds of times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-seaweedfs test-environments test-database test-kubernetes test-packaging test-apps leaks drill bench mutations tables lint postgres programs promtool servers azurite applications rails

demo: postgres .venv/.product
	@$(BIN)/reconciler demo

test:
	@$(MAKE) --no-print-directory --jobs 4 lint servers environment-django
	$(PYTEST) -n 3 -m 'not (slow or pgbouncer or kubernetes or packaging or apps)' $(ARGS)

test-slow: servers azurite environment-qdrant
	$(PYTEST) -n 3 -m slow $(ARGS)

test-seaweedfs: servers
	@$(INSTALL) $(PROGRAMS)/seaweedfs seaweedfs
	TEST_S3=seaweedfs $(PYTEST) -n 2 tests/stores --ignore tests/stores/test_iam_policy.py

# The oldest and newest PostgreSQL that we support, and PgBouncer, which conda-forge does not have.
test-environments: servers
	@PATH=$$PATH:/usr/sbin command -v pgbouncer >/dev/null || { echo "Run: apt-get install pgbouncer" >&2; exit 1; }
	PATH=$$PATH:/usr/sbin $(PYTEST) -m pgbouncer
	$(MAKE) test-database POSTGRES=14
	$(MAKE) test-database POSTGRES=18

test-database: servers
	$(PYTEST) -n 3 tests/conformance tests/lifecycle tests/cleanup tests/commands tests/stores/test_locators.py \
		tests/model tests/safety tests/erasure \
		$(addprefix tests/faults/test_,state_machine.py database.py environments.py) \
		$(addprefix tests/operations/test_,grants.py holds.py redrive.py) tests/adoption/test_backing_out.py

test-kubernetes: servers
	@$(INSTALL) $(PROGRAMS)/kubernetes kubernetes-server kubernetes-client etcd
	$(PYTEST) -m kubernetes

test-packaging: servers
	$(PYTEST) -m packaging

test-apps: applications
	$(PYTEST) -m apps $(ARGS)

leaks: applications
	@TEST_SHOW_TABLES=yes $(PYTEST) -m '' -k volume tests/apps

drill: servers
	$(BIN)/python -m tests.drill $(ARGS)

bench: servers environment-django
	$(BIN)/python -m benchmarks $(ARGS)

mutations: servers azurite environment-qdrant
	$(BIN)/python -m mutations $(ARGS)

tables: postgres .venv/.dev
	$(BIN)/python -m tests.upgrade.tables

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

postgres:
	@$(INSTALL) $(PROGRAMS)/postgres-$(POSTGRES) postgresql=$(POSTGRES) pgvector

servers: .venv/.dev programs promtool environment-chroma

# One after the other, because they share the installer's cache.
programs: postgres
	@$(INSTALL) $(PROGRAMS)/minio minio-server
	@$(INSTALL) $(PROGRAMS)/prometheus prometheus
	@$(INSTALL) $(PROGRAMS)/redis redis-server

promtool:
	@scripts/install-promtool $(PROGRAMS)/promtool

# It takes over half a minute to install, so only slow tests use it.
azurite:
	@scripts/install-azurite $(PROGRAMS)/azurite 3.37.0

applications: rails servers $(addprefix environment-,django langchain llamaindex mlflow open-webui qdrant wagtail)

rails:
	@ruby -e '%w[railties activestorage activejob pg image_processing mini_magick aws-sdk-s3].each { gem _1 }' \
		2>/dev/null && command -v convert >/dev/null || { echo "Run: apt-get install $(RAILS)" >&2; exit 1; }

environment-%: $(BIN)/pip
	@scripts/install-environment $(PYTHON) $(BIN)/pip $(PROGRAMS)/$* tests/apps/environments/$*.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@ .venv/.product
