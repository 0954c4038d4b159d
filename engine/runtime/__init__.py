"""Running schedules: a party, its jobs, and the executor that steps the primitives."""
