"""Load tests that are too long and too large for `make test`. See docs/load.md."""
