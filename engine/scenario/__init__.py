"""From a scenario file to a plan and its inputs, and from there to running parties."""
