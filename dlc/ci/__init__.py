"""What a CI run builds and tests."""
