PYTHON ?= python3
BIN := .venv/bin
DEMO := --workdir runs/demo

.PHONY: demo install test lint wheel test-wheel test-cuda test-bounds test-arm fuzz
.PRECIOUS: .venv/%.installed

# A stamp for each requirements file, so that pip runs again only when one has changed.
.venv/%.installed: %.txt requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ardm needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -r $<
	touch $@

install: .venv/requirements.installed

demo: install
	$(BIN)/python train.py --config configs/demo.yaml $(DEMO)
	$(BIN)/python evaluate.py $(DEMO)
	$(BIN)/python sample.py $(DEMO) --num 36 --budget 100 --spread 0.6 --out runs/demo/samples.png
	$(BIN)/python compress.py $(DEMO) --limit all
	@echo "Pictures: runs/demo/samples.png, runs/demo/logs/curves.png and runs/demo/samples/"

test: .venv/requirements-dev.installed
	$(BIN)/python -m pytest -n 2 -m "not wheel"

wheel: .venv/requirements-dev.installed
	$(BIN)/pip wheel --no-deps --no-build-isolation -w dist .

test-wheel: .venv/requirements-dev.installed
	$(BIN)/python -m pytest -m wheel

# On a machine with an NVIDIA GPU: its tests, then the pace of the published recipes.
test-cuda: .venv/requirements-dev.installed
	@$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no CUDA device.")'
	$(BIN)/python -m pytest -m cuda
	$(BIN)/python -m benchmarks.recipes
	$(BIN)/python -m benchmarks.recipes compile=true

# Each parser for ten minutes, under a memory cap. `make -j2 fuzz` runs two at a time.
# atheris itself leaks about 10 KB an input, so it starts afresh on its corpus every 150 s.
fuzz: $(addprefix fuzz-,container png wav pnm listops)
fuzz-%: .venv/requirements-fuzz.installed
	for round in 1 2 3 4; do \
		$(BIN)/python -m tests.fuzzing.engine $* build/fuzz/$* -max_total_time=150 || exit; done

lint: .venv/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The codec's tests again, with numba checking every index.
test-bounds: .venv/requirements-dev.installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n 2 \
		tests/models/codec tests/utils/coding tests/utils/formats

# Files cross between this machine and ARM under qemu. Needs Debian or Ubuntu, and qemu-user.
test-arm: .venv/requirements-dev.installed build/arm/ready
	ARDM_ARM_PYTHON=$(CURDIR)/build/arm/python $(BIN)/python -m pytest tests/portability/test_arm.py

build/arm/ready: tests/portability/make_arm_python.sh
	bash $< build/arm $(BIN)/pip
	touch $@
