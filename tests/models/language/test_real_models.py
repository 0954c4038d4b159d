"""Models at their real sizes: what they send."""

import pytest

from benchmarks import language
from tests.models.language import small  # noqa: F401  It skips these without the extras.

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("make", "by_default", "in_ring_64"),
    [(language.bert, 10.77e9, 4e9), (language.gpt2, 3.77e9, 1e9)],
)
def test_a_pass_sends_less_than_pumas(make, by_default, in_ring_64):
    cost = make()
    assert cost()[0] < by_default
    assert cost(ring=64)[0] <= in_ring_64


def test_a_further_token():
    cost = language.further_token()
    sent, rounds = cost(ring=64)
    assert sent <= 25e6 and rounds <= 1300
    assert cost(ring=64, protocol="2pc-dealer")[0] <= 3 * sent
