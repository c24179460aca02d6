# Needs only Python 3.11+ and make. Where uv is missing, it is fetched into .tools.
PYTHON ?= python3
PORT ?= 8000
UV := $(or $(shell command -v uv),.tools/bin/uv)

.PHONY: install demo test lint

install: $(UV)
	$(UV) sync --frozen --quiet

demo: install
	.venv/bin/flyerkit demo --port $(PORT) --data-dir flyerkit-data/demo

test: install
	.venv/bin/pytest -rs $(TESTS)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
