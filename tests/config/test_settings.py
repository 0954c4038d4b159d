import msgpack
import pytest

from engine.config.settings import Settings
from engine.errors import ConfigError
from engine.net.shaping import Shaping


def test_the_defaults_are_the_safe_ones():
    assert Settings.resolve({}, 3) == Settings("3pc", None, None, True, None, 30, 300)
    assert Settings.resolve({}, 2).protocol == "2pc"
    assert Settings.resolve({"ring": 64}, 3).fraction_bits == 18


@pytest.mark.parametrize(("fraction_bits", "ring"), [(8, 128), (48, 128), (49, 256), (112, 256)])
def test_fraction_bits_alone_mean_ring_128_where_it_holds_them(fraction_bits, ring):
    settings = Settings.resolve({"fraction_bits": fraction_bits}, 3)
    assert (settings.ring, settings.fraction_bits) == (ring, fraction_bits)


def test_time_limits_and_threads_are_each_partys_own():
    mine = Settings.resolve({"network": "wan", "timeout": 5, "threads": 3, "reconnect": 0}, 3)
    theirs = Settings.resolve({"network": {"mbit": 100, "rtt_ms": 40}, "wait": 1}, 3)
    assert mine.network == Shaping(40, 100)
    assert msgpack.packb(mine.agreed()) == msgpack.packb(theirs.agreed())


@pytest.mark.parametrize("parties", [1, 2, 3])
def test_clear_fits_up_to_three_parties(parties):
    assert Settings.resolve({"protocol": "clear"}, parties).protocol == "clear"


@pytest.mark.parametrize(
    ("given", "parties", "message"),
    [
        ({"protocl": "3pc"}, 3, "Did you mean 'protocol'"),
        ({"protocol": "3PC"}, 3, "Did you mean '3pc'"),
        ({"protocol": ["3pc"]}, 3, "no protocol"),
        ({"protocol": "3pc"}, 2, "needs 3 parties, not 2"),
        ({"protocol": "2pc-dealer"}, 3, "needs 2 parties, not 3"),
        ({}, 1, "two or three parties"),
        ({}, 4, "two or three parties"),
        ({"ring": 32}, 3, "64, 128 or 256"),
        ({"fraction_bits": 113}, 3, "8 to 112"),
        ({"ring": 64, "fraction_bits": 25}, 3, "8 to 24"),
        ({"fraction_bits": 20.5}, 3, "whole number"),
        ({"checks": "no"}, 3, "true or false"),
        ({"network": {"rtt_ms": 1}}, 3, "lan, wan or"),
        ({"network": {"rtt_ms": 1, "mbit": 0}}, 3, "lan, wan or"),
        ({"network": {"rtt_ms": -1, "mbit": 1}}, 3, "lan, wan or"),
        ({"network": {"rtt_ms": float("nan"), "mbit": 1}}, 3, "lan, wan or"),
        ({"timeout": float("nan")}, 3, "positive number"),
        ({"reconnect": -1}, 3, "seconds from 0"),
        ({"reconnect": True}, 3, "seconds from 0"),
        ({"wait": True}, 3, "positive number"),
        ({"threads": 0}, 3, "whole number from 1"),
        ({"threads": 1.5}, 3, "whole number from 1"),
        ({"threads": True}, 3, "whole number from 1"),
    ],
)
def test_a_wrong_setting_is_named(given, parties, message):
    with pytest.raises(ConfigError, match=message):
        Settings.resolve(given, parties)
