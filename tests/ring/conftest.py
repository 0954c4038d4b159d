import pytest

from engine.ring import kernels


@pytest.fixture(params=kernels.available_paths())
def path(request):
    """Runs the test once on each path that this processor has."""
    with kernels.use_path(request.param):
        yield request.param
