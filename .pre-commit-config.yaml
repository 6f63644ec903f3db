# The hooks run the versions that requirements.lock pins. Run `make setup` once, then `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: ^server/.*\.(cpp|h|inc)$
      - id: render
        name: dlc render
        entry: .venv/bin/dlc render --check
        language: system
        files: ^(buildspecs|dlc|dockerfiles|templates)/
        pass_filenames: false
      - id: hadolint
        name: hadolint
        entry: .venv/bin/hadolint
        language: system
        files: ^dockerfiles/.*\.Dockerfile$
      - id: lint-imports
        name: lint-imports
        entry: .venv/bin/lint-imports
        language: system
        files: ^dlc/.*\.py$
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy --strict
        language: system
        files: ^dlc/.*\.py$
        pass_filenames: false
