"""Run a scenario with the real command, a process for each party, and take its figures."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def run_scenario(scenario: Mapping[str, Any], directory: Path) -> tuple[Any, dict[str, str]]:
    """What `--json` prints, and a row of figures for both phases together."""
    (file := directory / "scenario.yaml").write_text(json.dumps(scenario))
    command = [sys.executable, "-m", "engine", "run", str(file), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        text = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)  # Its peak is that of its largest party.
    if status:
        sys.exit(f"{scenario['program']} failed.")
    printed = json.loads(text)
    phases = [printed["profile"][name] for name in ("online", "offline")]
    return printed, {
        "seconds": f"{sum(x['seconds'] for x in phases):.1f}",
        "MB sent": f"{sum(x['bytes'] for x in phases) / 1e6:,.2f}",
        "rounds": str(phases[0]["rounds"]),
        "peak MB": f"{usage.ru_maxrss / (1e6 if sys.platform == 'darwin' else 1e6 / 1024):,.0f}",
    }
