PYTHON ?= python3
VENV ?= .venv
MODELS ?= write-behind admission
# More options for `mdp-sr fit`, such as FIT="--preset IV --seed 1".
FIT ?=
# What `make sensitivity` asks of the first model's policy.
SENSITIVITY ?= --sobol --error 20

BIN := $(VENV)/bin
MDP_SR := $(BIN)/mdp-sr
# For `predict` by hand, which may not be allowed to write any.
WRITE_BYTECODE := $(BIN)/python -c "import mdp_sr.cli.app; from mdp_sr import load_policy"
DATASETS := $(MODELS:%=data/generated/%.parquet)
POLICIES := $(MODELS:%=out/%/policy.json)

.PHONY: fit dataset report sensitivity search test lint docs check-install test-oldest clean
.NOTPARALLEL:
# pip would compile every module that it installs. Instead each gets its bytecode when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

define fit-model
$(MDP_SR) fit data/generated/$(1).parquet --out out/$(1)/policy.json $(FIT)
$(MDP_SR) report out/$(1)/policy.json --out out/$(1)/report.html

endef

fit: $(DATASETS) | $(VENV)/.installed
	$(foreach model,$(MODELS),$(call fit-model,$(model)))

dataset: $(DATASETS)

report: $(POLICIES) | $(VENV)/.installed
	set -e; for model in $(MODELS); do $(MDP_SR) report out/$$model/policy.json --out out/$$model/report.html; done

sensitivity: $(firstword $(POLICIES)) | $(VENV)/.installed
	$(MDP_SR) sensitivity $< $(SENSITIVITY)

search: | $(VENV)/.installed
	$(MDP_SR) search lp --max-length 6

test: | $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --dist worksteal

lint: | $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy mdp_sr

docs: | $(VENV)/.installed-docs
	$(BIN)/mkdocs build --strict

check-install:
	$(PYTHON) .ci/check_install.py

test-oldest:
	$(PYTHON) .ci/check_install.py --tests

clean:
	rm -rf data/generated out

.PRECIOUS: data/generated/%.parquet
data/generated/%.parquet: mdp_sr/models/designs/%.toml | $(VENV)/.installed
	$(MDP_SR) dataset $* --out $@

out/%/policy.json: data/generated/%.parquet | $(VENV)/.installed
	$(MDP_SR) fit $< --out $@ $(FIT)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e .
	$(WRITE_BYTECODE)
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e ".[$*]"
	$(WRITE_BYTECODE)
	touch $@ $(VENV)/.installed
