"""One script for a whole pipeline."""
