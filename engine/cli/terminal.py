"""What a command does to the terminal while it works: logs, progress, errors, the exit status."""

import getpass
import logging
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn, TextIO, cast

from engine.errors import ConfigError, Error, InputError, TraceError
from engine.net import passphrase
from engine.scenario.work import ProgressReport

_BAR_AFTER = 1.0  # seconds; a short run shows no bar
_LINE_EVERY = 5.0  # seconds between lines of progress, where stderr is not a terminal
_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}

# Control characters but tab and newline, marks that break or reorder a line, and lone surrogates.
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def _spelled_out(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(name: str) -> str:
    """A name that cannot pass for further lines or columns of a report."""
    return _spelled_out(name).replace("\n", r"\n").replace("\t", r"\t")


class _TextOnly:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(_spelled_out(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def text_only(stream: TextIO) -> TextIO:
    """A stream through which no name from a file or a peer can command the terminal."""
    return stream and cast(TextIO, _TextOnly(stream))  # A closed descriptor's stream is None.


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = _PREFIXES.get(record.levelno, "")
        print(prefix + record.getMessage().rstrip(), file=sys.stderr)


@contextmanager
def session() -> Iterator[None]:
    """Keep stdout for the results, and turn an expected error into a few lines and a status."""
    logging.getLogger().handlers = [_Log()]
    logging.getLogger("engine").setLevel(logging.INFO)
    logging.captureWarnings(True)
    passphrase.ask_with(_ask_for_key)
    cause: int = signal.SIGINT

    def as_ctrl_c(number: int, _frame: object) -> None:
        """Ctrl-C cancels the event loop's work, and removes children, keys and unfinished files."""
        nonlocal cause
        cause = number
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, as_ctrl_c)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        _end("Interrupted.", 128 + cause)
    except (ConfigError, InputError, TraceError) as error:
        _end(f"Error: {error}", 2)
    except Error as error:
        _end(f"Error: {error}", 1)
    except MemoryError:
        _end("Error: Out of memory.", 1)


def _end(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def new_passphrase() -> str:
    """For a key that is about to be made: the environment's, or one that is typed twice."""
    if given := passphrase.given():
        return given
    if not (typed := _ask("Passphrase for the new key: ")):
        raise ConfigError(
            f"No passphrase was given. Type one on a terminal, or set {passphrase.VARIABLE}."
        )
    if _ask("The same again: ") != typed:
        raise ConfigError("The two passphrases differ.")
    return typed


def _ask_for_key(key: Path) -> str:
    return _ask(f"Passphrase for {one_line(str(key))}: ")


def _ask(prompt: str) -> str:
    """What is typed, unseen. Without a terminal it is empty."""
    try:
        return getpass.getpass(prompt) if sys.stdin and sys.stdin.isatty() else ""
    except EOFError:
        return ""


@contextmanager
def progress_bar(label: str) -> Iterator[ProgressReport]:
    """A function to call with the fraction done. It shows nothing until the run proves long."""
    terminal = sys.stderr.isatty()
    show: ProgressReport | None = None
    due: float | None = None

    def update(fraction: float, stage: str) -> None:
        nonlocal show, due
        now = time.monotonic()
        if due is None:
            due = now + (_BAR_AFTER if terminal else _LINE_EVERY)
        if now < due:
            return
        stage = one_line(stage or label)
        if terminal:
            show = show or _start_bar(stack, label)
            show(fraction, stage)
        else:
            print(f"{stage}: {fraction:.0%}", file=sys.stderr)
            due = now + _LINE_EVERY

    with ExitStack() as stack:
        yield update


def _start_bar(stack: ExitStack, label: str) -> ProgressReport:
    from rich.console import Console
    from rich.progress import Progress as Bar
    from rich.progress import TextColumn

    # The bar alone may move the cursor. Rich puts streams of its own in place while it shows.
    console = Console(file=sys.__stderr__, markup=False, emoji=False, highlight=False)
    columns = TextColumn("{task.description}", markup=False), *Bar.get_default_columns()[1:]
    bar = stack.enter_context(Bar(*columns, console=console, transient=True))
    stack.enter_context(redirect_stdout(text_only(sys.stdout)))
    stack.enter_context(redirect_stderr(text_only(sys.stderr)))
    task = bar.add_task(label, total=1)
    return lambda fraction, stage: bar.update(task, completed=fraction, description=stage)
