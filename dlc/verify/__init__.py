"""Proof that an image works: suites, checks and measurements."""
