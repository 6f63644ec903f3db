# yaml-language-server: $schema=buildspec.schema.json
version: 1
extends: cpu.yml
platform: linux/arm64
kleidiai: true
