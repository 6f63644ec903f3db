"""Builds, proves and ships llama.cpp container images."""
