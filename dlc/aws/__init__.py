"""The only code that makes AWS clients."""
