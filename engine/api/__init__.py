"""The public functions. `engine/__init__.py` exports them."""
