import signal

import pytest

from engine.runtime import tapes


def pytest_addoption(parser):
    explanation = "run the long tests too, and fail a test that lacks an extra"
    parser.addoption("--everything", action="store_true", help=explanation)
    parser.addoption("--taped", action="store_true", help="record all work that can have a tape")


def pytest_configure(config):
    if config.getoption("--taped"):
        tapes.OFTEN = 0
    # A background job ignores Ctrl-C, and so would the processes that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--everything"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def _refuse_skip(report, config):
    if report.skipped and config.getoption("--everything"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)
