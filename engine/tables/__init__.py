"""Users' own files, read into arrays."""
