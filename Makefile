PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
NEWEST_DBT := .venv-dbt-1.12
export DO_NOT_TRACK := 1
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-install test-newest-dbt test-kubernetes test-engines test-scale-out test-trino test-warehouses lint golden picture bench bench-engines bench-trino

demo: $(VENV)/.duckdb
	rm -rf build/demo && mkdir -p build/demo
	cd build/demo && "$(BIN)/dpb" init && "$(BIN)/dpb" generate && PATH="$(BIN):$$PATH" dpb run
	@for view in customers_v1.customers orders_v1.orders marketing_v1.mailing_list; do \
		printf '\nselect * from %s\n' $$view; \
		"$(BIN)/python" -c "import duckdb; duckdb.connect('build/demo/shop.duckdb').sql('from $$view order by 1').show()"; \
	done
	@echo "email and phone are PII, so the ports mask them. The project and its DAGs are in build/demo."

test: $(VENV)/.dev $(VENV)/loom $(NEWEST_DBT)/.installed
	"$(BIN)/pytest" -n auto --dist worksteal -q

# The pure parts alone, with no dbt process and no server.
test-fast: $(VENV)/.dev
	"$(BIN)/pytest" -q tests/unit

# Installs dpb as users do, and the oldest dbt and Airflow, each in a new environment.
test-install: $(VENV)/.dev
	"$(BIN)/pytest" -q tests/installing.py

# Needs micromamba and etcd and, on Arm, qemu-user-static: conda-forge builds the server for x86 only.
KUBERNETES := $(CURDIR)/build/kubernetes
EMULATOR := $(if $(filter x86_64,$(shell uname -m)),,qemu-x86_64-static -L $(KUBERNETES)/x86_64-conda-linux-gnu/sysroot)
test-kubernetes: $(VENV)/.dev $(KUBERNETES)
	"$(BIN)/pytest" -q tests/stories/test_containers.py --kube-apiserver "$(EMULATOR) $(KUBERNETES)/bin/kube-apiserver"

$(KUBERNETES):
	micromamba create -y -q -p $@ --platform linux-64 -c conda-forge --no-deps kubernetes-server=1.34 sysroot_linux-64=2.28

# Prefect, Dask and the Google provider, in an environment of their own. Where the system allows it, the tests run in
# a network namespace that has only loopback.
ENGINES := .venv-engines
NOT_ROOT := unshare --map-user=65534 --map-group=65534 # or Postgres would not start there
LOOPBACK_ONLY = $(shell unshare -rn sh -c "ip link set lo up && $(NOT_ROOT) true" 2>/dev/null && echo "unshare -rn sh -c 'ip link set lo up && exec $(NOT_ROOT) \"\$$@\"' -")
test-engines: $(ENGINES)/.installed
	$(LOOPBACK_ONLY) $(ENGINES)/bin/pytest -q tests/engines/*.py

bench-engines: $(ENGINES)/.installed
	PATH="$(CURDIR)/$(ENGINES)/bin:$$PATH" $(LOOPBACK_ONLY) python -m benchmarks.engines

$(ENGINES)/.installed: pyproject.toml tests/engines/constraints.txt
	test -x $(ENGINES)/bin/python || $(PYTHON) -m venv $(ENGINES)
	$(ENGINES)/bin/pip install --quiet --constraint tests/engines/constraints.txt --editable ".[engines]"
	touch $@

# A real Trino, and emulators of Snowflake and BigQuery, where there is only loopback. Needs Java 17.
# Trino's package is Java alone, so it runs on Arm too.
WAREHOUSES := .venv-warehouses
TRINO := $(CURDIR)/build/trino
ON_TRINO = TRINO_HOME="$(TRINO)/opt/trino-server" $(LOOPBACK_ONLY)
test-warehouses: $(WAREHOUSES)/.installed $(TRINO) .venv-fakesnow/.emulator .venv-bqemulator/.emulator
	$(ON_TRINO) $(WAREHOUSES)/bin/pytest -q tests/warehouses/everywhere.py tests/warehouses/on_*.py

# The part of that which CI runs. Trino's client lies apart, so the other tests still show that dpb needs none.
TRINO_CLIENT := $(CURDIR)/build/trino-client
test-trino: $(VENV)/.dev $(TRINO) $(TRINO_CLIENT)/.installed
	PYTHONPATH="$(TRINO_CLIENT)" $(ON_TRINO) "$(BIN)/pytest" -q tests/warehouses/on_trino_pointer.py \
		"tests/warehouses/everywhere.py::test_masks_a_failed_test_a_new_column_a_rollback_and_a_prune[hive]"

$(TRINO_CLIENT)/.installed: tests/environments/trino.txt | $(VENV)/.dev
	"$(BIN)/pip" install --quiet --upgrade --no-deps --target $(@D) --requirement $<
	touch $@

bench-trino: $(WAREHOUSES)/.installed $(TRINO)
	$(ON_TRINO) $(WAREHOUSES)/bin/python -m benchmarks.on_trino

.venv-%/.emulator: tests/environments/%.txt
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(TRINO):
ifneq ($(shell command -v micromamba),)
	micromamba create -y -q -p $@ --platform linux-64 -c conda-forge --no-deps trino-server=434
else
	$(PYTHON) -m venv $@-installer
	$@-installer/bin/pip install --quiet py-rattler==0.28.0
	$@-installer/bin/python -P tests/warehouses/install_trino.py trino-server=434 $@
endif

$(WAREHOUSES)/.installed: pyproject.toml tests/environments/warehouses.txt
	test -x $(WAREHOUSES)/bin/python || $(PYTHON) -m venv $(WAREHOUSES)
	$(WAREHOUSES)/bin/pip install --quiet --constraint tests/environments/warehouses.txt --editable ".[warehouses]"
	touch $@

# Celery, two workers and a read-only repo. Needs redis-server.
test-scale-out: $(VENV)/.scale-out
	"$(BIN)/pytest" -q tests/scale_out.py

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

golden: $(VENV)/.dev
	"$(BIN)/pytest" -q -k golden --update-golden

# The README's picture of the catalog. Needs Chromium.
picture: $(VENV)/.dev
	PATH="$(BIN):$$PATH" python -m tests.support.picture docs/catalog.png

# dagster-dbt asks for an older sqlglot than dpb's, so it comes alone; the extra brings what else it needs.
bench: $(VENV)/.bench .venv-soda/bin/soda
	"$(BIN)/pip" install --quiet --no-deps dagster-dbt==0.29.27
	PATH="$$PATH:$(CURDIR)/.venv-soda/bin" "$(BIN)/python" -m benchmarks

# A peer that cannot be installed beside dbt.
.venv-soda/bin/soda:
	$(PYTHON) -m venv .venv-soda
	.venv-soda/bin/pip install --quiet 'soda-duckdb==4.28.*' 'soda-postgres==4.28.*'

# The newest dbt, for the tests that ask for the fixture newest_dbt.
$(NEWEST_DBT)/.installed: tests/environments/dbt-1.12.txt
	$(PYTHON) -m venv $(NEWEST_DBT)
	$(NEWEST_DBT)/bin/pip install --quiet --requirement $<
	$(NEWEST_DBT)/bin/pip install --quiet --no-deps 'dbt-core==1.12.*' 'dbt-duckdb==1.12.*' 'dbt-postgres==1.11.*'
	touch $@

# dbt loads every plugin that it can import, so this one lies apart. Its own requirements are for cloud storage.
$(VENV)/loom: | $(VENV)/.dev
	"$(BIN)/pip" install --quiet --no-deps --target $@ dbt-loom==0.9.6

# The example and the stories about dbt, all on the newest one.
test-newest-dbt: $(VENV)/.dev $(NEWEST_DBT)/.installed
	"$(BIN)/pytest" -n auto -q --newest-dbt tests/stories/test_dbt_*.py tests/stories/test_starting.py \
		tests/stories/test_production.py tests/stories/test_retries.py tests/stories/test_cache.py

# One stamp for each extra.
$(VENV)/.%: pyproject.toml constraints.txt
	test -x "$(BIN)/pip" || $(PYTHON) -m venv $(VENV)
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
