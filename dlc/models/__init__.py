"""From a hub id or a folder to a GGUF."""
