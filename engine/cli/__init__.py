"""The `hushring` command."""

import sys


def main() -> None:
    try:
        from engine.cli.commands import app

        app(prog_name="hushring")
    except KeyboardInterrupt:  # Ctrl-C while the commands were still loading.
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
