# Every target sets up the virtual environment first, if it is missing or out of date.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONDA ?= micromamba
DEVICE ?= cuda
WITH_LLAMA := PATH="$$PATH:$(CURDIR)/.venv-llama/bin:$(CURDIR)/.venv-ollama/bin"

.PHONY: demo test test-slow test-gpu test-oldest lint lint-workflow schemas test-sae-files
.PHONY: bench-zoo bench-speed bench-verdicts bench-generation bench-exports bench-repair bench-tasks bench-routing bench-hierarchy
.PHONY: bench-behaviour bench-data bench-gpu

# One adapter must fail, and its mended twin pass. A third, trained on one topic, shows the probes
# that set an adapter against noise of its own size.
demo: $(VENV)/.installed
	$(BIN)/sway run suites/answers.yaml --adapter suites/tutorial/broken --out out/broken
	$(BIN)/python -c 'import sway; assert sway.Report.load("out/broken/report.json").verdict == "fail"'
	$(BIN)/sway gate suites/answers.yaml --adapter suites/tutorial/mended --out out/mended
	$(BIN)/sway gate suites/quickstart.yaml --only moved --only aimed
	@echo 'The broken adapter failed and the others passed, as they should. Open out/broken/report.html.'

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow and not llama'

# The rest of the tests: those that take long, and those that run llama.cpp or Ollama.
test-slow: $(VENV)/.installed-dev .venv-llama/bin/llama-server .venv-ollama/bin/ollama
	$(WITH_LLAMA) OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'slow or llama'

# The model tests on CUDA. `make test-gpu DEVICE=cpu` is the small form.
GPU_TESTS := tests/models/test_on_device.py
ifneq ($(DEVICE),cpu)
GPU_TESTS += tests/models/hf tests/models/test_entailment.py tests/models/test_scheduler.py \
	tests/probes/routing/test_live.py tests/probes/sae tests/probes/linear_head tests/repair
endif
test-gpu: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --device=$(DEVICE) $(GPU_TESTS)

# The model tests on the oldest supported libraries, whose numbers must be those of the newest.
test-oldest: $(VENV)/.installed .venv-oldest/.installed
	SWAY_NEWEST=$(abspath $(BIN)/sway) OMP_NUM_THREADS=1 .venv-oldest/bin/pytest \
		--numprocesses 2 --dist loadfile -m 'not newest' --ignore tests/models/hf/chat/test_trl_templates.py \
		tests/models/hf tests/probes/routing/test_live.py tests/cli/test_commands.py \
		tests/test_integrations.py tests/test_versions.py

.venv-oldest/.installed: pyproject.toml constraints-oldest.txt
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --no-compile -c constraints-oldest.txt \
		-e '.[engines,quantize]' pytest pytest-xdist hypothesis
	touch $@

.venv-llama/bin/llama-server:
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv-llama --channel conda-forge 'llama.cpp=9222=cpu*'

.venv-ollama/bin/ollama:
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv-ollama --channel conda-forge 'ollama=0.24.0=cpu*'

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The GitHub workflow that the docs give.
lint-workflow: .venv-actionlint/bin/actionlint
	sed -n '/^name: nightly/,/^```/p' docs/ci.md | sed '$$d' | .venv-actionlint/bin/actionlint -

.venv-actionlint/bin/actionlint:
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.venv-actionlint --channel conda-forge actionlint=1.7.12

schemas: $(VENV)/.installed
	$(BIN)/sway schema suite > schemas/suite.schema.json
	$(BIN)/sway schema report > schemas/report.schema.json
	$(BIN)/python docs/write_reference.py > docs/reference.md

bench-routing: $(VENV)/.installed
	$(BIN)/python -m benchmarks.routing_scale

bench-speed: $(VENV)/.installed .venv-peer/.installed
	$(BIN)/python -m benchmarks.scoring_speed $(DATA) .venv-peer

# `make bench-gpu DEVICE=cpu` is the small form, which needs no DATA and installs no peers.
bench-gpu: $(VENV)/.installed
ifneq ($(DEVICE),cpu)
	$(BIN)/python -m benchmarks.gpu_speed $(DATA) --device $(DEVICE) --dry-run
	-$(MAKE) .venv-peer/.installed
endif
	$(BIN)/python -m benchmarks.gpu_speed $(DATA) --device $(DEVICE)

bench-verdicts: $(VENV)/.installed .venv-peer/.installed
	$(BIN)/python -m benchmarks.known_verdicts $(DATA) --peer .venv-peer/bin/sway
	$(BIN)/python -m benchmarks.cluster_kl_power $(DATA)
	$(BIN)/python -m benchmarks.cluster_kl_draws $(DATA)
	$(BIN)/python -m benchmarks.interval_coverage $(DATA)
	$(BIN)/python -m benchmarks.false_passes $(DATA) --peer .venv-peer/bin/sway

bench-zoo: $(VENV)/.installed .venv-inspect/.installed
	$(BIN)/python -m benchmarks.open_ended_zoo $(DATA)

.venv-inspect/.installed:
	$(PYTHON) -m venv .venv-inspect
	.venv-inspect/bin/pip install --quiet inspect-ai==0.3.299
	touch $@

bench-generation: $(VENV)/.installed-dev .venv-peer/.installed
	$(BIN)/python -m benchmarks.match_accuracy $(DATA)
	$(BIN)/python -m benchmarks.answer_verdicts $(DATA)
	$(BIN)/python -m benchmarks.answer_false_passes $(DATA)
	$(BIN)/python -m benchmarks.generation_speed $(DATA)

bench-behaviour: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.refusal_agreement $(DATA)
	$(BIN)/python -m benchmarks.side_effects_speed $(DATA)
	$(BIN)/python -m benchmarks.win_rate_verdicts $(DATA)
	$(BIN)/python -m benchmarks.robustness_verdicts $(DATA)
	$(BIN)/python -m benchmarks.lost_segments $(DATA)
	$(BIN)/python -m benchmarks.side_effects_caught $(DATA)

# A benchmark that misses its target exits 1, and the others still run.
bench-data: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet --target build/cleanlab cleanlab==2.9.0 --no-deps termcolor
	-$(BIN)/python -m benchmarks.leaks_found $(DATA) --million
	-$(BIN)/python -m benchmarks.training_rows_blamed $(DATA)
	$(BIN)/python -m benchmarks.audit_findings $(DATA)
	$(BIN)/python -m benchmarks.audit_findings.scale $(DATA)
	PYTHONPATH=build/cleanlab $(BIN)/python -m benchmarks.audit_findings.beside_cleanlab $(DATA)

bench-repair: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.recipe_false_alarms $(DATA)
	$(BIN)/python -m benchmarks.repair_outcomes $(DATA)

bench-tasks: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.other_task_verdicts $(DATA)

bench-exports: $(VENV)/.installed-dev .venv-llama/bin/llama-server
	$(BIN)/pip install --quiet sentencepiece
	$(WITH_LLAMA) $(BIN)/python -m benchmarks.export_faults_caught $(DATA) $(LLAMA_CPP)

# dlm-sway also provides a `sway` command, so the peers get an environment of their own.
.venv-peer/.installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install --quiet -c constraints.txt torch 'dlm-sway[hf,semsim]==0.1.0'
	.venv-peer/bin/pip install --quiet lm-eval==0.4.13
	touch $@

bench-hierarchy: $(VENV)/.installed
	$(BIN)/python -m benchmarks.hierarchy_speed

# The SAE libraries write the files in an environment of their own, and sway reads them.
test-sae-files: $(VENV)/.installed-dev .venv-sae/.installed
	rm -rf build/peer-saes
	$(BIN)/python tests/models/sae/write_sway_files.py build/peer-saes
	SPARSIFY_DISABLE_TRITON=1 .venv-sae/bin/python tests/models/sae/write_peer_files.py build/peer-saes
	SWAY_PEER_SAES=build/peer-saes $(BIN)/pytest tests/models/sae/test_peer_files.py

.venv-sae/.installed:
	$(PYTHON) -m venv .venv-sae
	.venv-sae/bin/pip install --quiet torch==2.13.0 sae-lens==6.54.12 eai-sparsify==1.3.3
	.venv-sae/bin/pip install --quiet --no-deps dictionary-learning==0.1.0
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sway needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $(VENV)/.installed $@
