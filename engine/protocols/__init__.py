"""The primitives of each protocol, with their costs. Nothing here does I/O."""
