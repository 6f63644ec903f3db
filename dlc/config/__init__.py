"""The files and text that users write."""
