"""A scenario's program: a function in a .py file, which is code, or a plan file, which is not."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine.api.plan import Plan
from engine.errors import Error, TraceError, suggestion
from engine.scenario.schema import Scenario

_MODULE = "__scenario__"


def load_program(scenario: Scenario) -> Plan | Callable[..., Any]:
    document = scenario.document
    file, function = _split(scenario)
    if not file.is_file():
        nearby = [path.name for path in file.parent.glob("*")]
        hint = suggestion(file.name, nearby)
        raise document.error(("program",), f"There is no file {file}.{hint}")
    if file.suffix != ".py":
        try:
            return Plan.load(file)
        except Error as error:
            raise document.error(("program",), str(error)) from None
    if not function:
        raise document.error(("program",), f"Name the function too: {file.name}:FUNCTION.")
    with blaming_the_program(scenario):
        namespace = _execute(file)
    functions = {name: value for name, value in namespace.items() if callable(value)}
    if function not in functions:
        hint = suggestion(function, functions)
        raise document.error(("program",), f"{file} has no function {function!r}.{hint}")
    found: Callable[..., Any] = functions[function]
    return found


@contextmanager
def blaming_the_program(scenario: Scenario) -> Iterator[None]:
    """Turn what the user's code raises into its line and message, without our traceback."""
    try:
        yield
    except TraceError as error:
        if _frames_in_program(scenario, error):
            raise
        # The function has returned, so the line that the tracer found is not the user's.
        message = re.sub(r"^.*?:\d+: ", "", str(error).splitlines()[0])
        raise scenario.document.error(("program",), message) from None
    except Error:
        raise
    except SyntaxError as error:
        raise TraceError(f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = _frames_in_program(scenario, error)
        if not frames:
            message = f"{scenario.program}: {type(error).__name__}: {error}"
            raise scenario.document.error(("program",), message) from None
        raise TraceError(
            f"{frames[-1].filename}:{frames[-1].lineno}: {type(error).__name__}: {error}\n"
            f"    {frames[-1].line}"
        ) from None


def _frames_in_program(scenario: Scenario, error: BaseException) -> list[traceback.FrameSummary]:
    """The error's way through the program and the modules beside it."""
    directory = _split(scenario)[0].absolute().parent
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.endswith(".py") and Path(frame.filename).absolute().parent == directory
    ]


def _split(scenario: Scenario) -> tuple[Path, str]:
    file, colon, function = scenario.program.rpartition(":")
    if not colon or not file.strip().endswith(".py"):
        file, function = scenario.program, ""
    return scenario.document.path(file.strip()), function.strip()


def _execute(file: Path) -> dict[str, Any]:
    """Run the file as a module that can import the modules beside it."""
    specification = importlib.util.spec_from_file_location(_MODULE, file)
    assert specification is not None
    module = sys.modules[_MODULE] = importlib.util.module_from_spec(specification)
    # Last on the path, so that a neighbour called select.py or random.py shadows nothing.
    sys.path.append(str(file.parent.absolute()))
    try:
        source = file.read_bytes()
    except OSError as error:
        raise TraceError(f"Cannot read {file}: {error.strerror}.") from None
    exec(compile(source, str(file), "exec"), vars(module))
    return vars(module)
