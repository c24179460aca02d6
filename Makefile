# Needs only Python 3.15+ and make. Where uv is missing, it is fetched into .tools.
PYTHON ?= python3
PORT ?= 8000
UV := $(or $(shell command -v uv),.tools/bin/uv)

.PHONY: install demo compile test lint

install: $(UV)
	$(UV) sync --frozen --quiet

demo: install
	.venv/bin/flyerkit demo --port $(PORT) --data-dir flyerkit-data/demo

# Once here, so that the tests' many processes do not each compile the code and the engine.
compile: install
	.venv/bin/python -m compileall -q app workers migrations
	.venv/bin/python -c "from app.engine.methods.registry import warm_up; warm_up()"

test: compile
	.venv/bin/pytest -rsfE --numprocesses=2 --dist=loadfile $(TESTS)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
