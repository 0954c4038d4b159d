"""Settings and cluster files: who the parties are, and what they must agree on."""
