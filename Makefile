PYTHON ?= python3
BIN := .venv/bin
PEERS := .peers/python/bin/python
AREAS ?= features learners accuracy forest neural targeting closed_loop scale analyze effects \
	graphs commands

.PHONY: install demo test test-slow lint lock reference peers bench

install: .venv/installed

# Without bytecode every start-up is two to three times slower.
.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

demo: install
	$(BIN)/liftline init .
	$(BIN)/liftline run pipelines/coupons.yaml

test: install
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements.lock

reference: install
	$(BIN)/python -m docs.generate_reference

# The peers stay out of Liftline's own environment. grf needs R, which micromamba installs.
peers: install
	test -x $(PEERS) || $(BIN)/uv venv --quiet --python $(BIN)/python .peers/python
	$(BIN)/uv pip install --quiet --python $(PEERS) --compile-bytecode -e ".[spark,postgres]" \
		-r benchmarks/peers.txt
	$(BIN)/uv pip install --quiet --python $(PEERS) --no-deps -r benchmarks/peers-no-deps.txt
	test -d .peers/r || micromamba create -y -p .peers/r -c conda-forge r-grf r-data.table

bench: peers
	for area in $(AREAS); do RECORD=1 $(PEERS) -m benchmarks.$$area || exit; done
