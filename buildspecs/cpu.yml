# yaml-language-server: $schema=buildspec.schema.json
version: 1
target: cpu
variants: all
size_budget_mb: 22
matrix:
  default: {}
  backend-sampling:
    env: {LLAMA_ARG_BACKEND_SAMPLING: 1}
