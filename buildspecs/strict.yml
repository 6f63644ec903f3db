# yaml-language-server: $schema=buildspec.schema.json
# For testing only: a compiler warning stops the build, and a graph that needs new buffers stops the server.
version: 1
extends: cpu.yml
cmake:
  GGML_SCHED_NO_REALLOC: ON
  LLAMA_FATAL_WARNINGS: ON
tags: ["{version}-{device}-{os}-strict"]
