PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
# Tests start hundreds of daemons, and each would compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-postgres test-mysql test-systemd lint bench chaos

run: $(VENV)/installed
	$(BIN)/nsq-scheduler dev $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 3 --dist worksteal $(ARGS)

# Every test that can use that server, on it. These need Debian's postgresql and pgbouncer.
test-postgres: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 3 --dist worksteal --database postgresql $(ARGS)
	$(BIN)/python -m pytest -n 3 --dist worksteal --database pgbouncer $(ARGS)

# Needs MySQL's own mysqld on PATH, or a server at TEST_SQL_URL.
test-mysql: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 3 --dist worksteal --database mysql $(ARGS)

# Needs root on Debian, debootstrap, QEMU and nsqd.
test-systemd:
	$(PYTHON) -m tests.systemd $(ARGS)

# actions/ and consumers/ import as parts of the package, so the checkers read a copy of the
# source that is laid out as it is installed.
lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -Rp setup.cfg nsq_scheduler build/lint
	cp -Rp actions consumers build/lint/nsq_scheduler
	cd build/lint && $(BIN)/mypy --cache-dir $(CURDIR)/.mypy_cache
	cd build/lint && $(BIN)/lint-imports --no-cache

# Needs nsqd, MariaDB, PostgreSQL, Redis and Node.js.
bench: $(VENV)/installed-bench benchmarks/peers/node_modules
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

benchmarks/peers/node_modules: benchmarks/peers/package.json
	npm install --prefix benchmarks/peers --no-package-lock --no-audit --ignore-scripts
	touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-%: setup.cfg | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
