"""Time Hushring's workloads, one process a party, in turns with SPU if you name its Python."""

import argparse
import json
import os
import platform
import shutil
import sys
from dataclasses import asdict
from typing import Any

import engine
from benchmarks.measure import PROTOCOLS, compare
from benchmarks.paths import PATHS
from benchmarks.report import table
from benchmarks.worker import BenchmarkError
from benchmarks.workloads import WORKLOADS
from engine.config.settings import Settings
from engine.config.yaml_file import parse_value
from engine.errors import suggestion


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _workload(name: str) -> str:
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"There is no {name!r}.{suggestion(name, WORKLOADS)}")
    return name


def _interpreter(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"There is no program {name!r}.")
    return os.path.abspath(path)  # Resolving the link would leave the virtual environment.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", type=_workload, help=f"of {', '.join(WORKLOADS)}; all by default")
    add("--protocol", choices=PROTOCOLS, default="3pc")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")
    add("--spu-python", type=_interpreter, metavar="PATH", help="a Python that has spu 0.9.5")
    add("--path", choices=PATHS, help="of Hushring's kernels; the fastest by default")
    add("--runs", type=_positive, default=5, metavar="N", help="timed runs; 5 by default")
    add("--size", type=_positive, metavar="N", help="in place of each workload's own")
    add("--json", action="store_true", help="print JSON, with every run, in place of the table")
    return parser


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    settings = {"protocol": options.protocol, "ring": 64, "checks": False}
    for pair in options.set:
        name, _, text = pair.partition("=")
        if not text:
            raise engine.ConfigError(f"--set takes KEY=VALUE, not {pair!r}.")
        if name == "protocol":
            raise engine.ConfigError("Choose the protocol with --protocol.")
        settings[name] = parse_value(text, f"--set {name}")
    resolved = Settings.resolve(settings, PROTOCOLS[options.protocol].parties)
    if resolved.network and options.spu_python:
        raise engine.ConfigError("network shapes only Hushring's links. Leave out SPU.")
    return settings | {"ring": resolved.ring, "fraction_bits": resolved.fraction_bits}


def _benchmark(options: argparse.Namespace) -> str:
    settings = _settings(options)
    comparisons = []
    for name in options.workloads or WORKLOADS:
        print(f"Running {name}", file=sys.stderr)
        size = options.size or WORKLOADS[name].size
        runs, spu_python = options.runs, options.spu_python
        comparisons.append(compare(name, size, settings, runs, spu_python, path=options.path))
    spu_protocol = PROTOCOLS[options.protocol].spu_protocol if options.spu_python else None
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    machine += f", kernels held to {options.path}" if options.path else ""
    if options.json:
        facts = {"release": engine.__version__, "machine": machine, "settings": settings}
        results = [asdict(comparison) for comparison in comparisons]
        return json.dumps(facts | {"spu_protocol": spu_protocol, "results": results}, indent=2)
    stated = ", ".join(f"{name} {str(value).lower()}" for name, value in settings.items())
    caption = f"Hushring {engine.__version__}: {stated}. Median of {options.runs} on {machine}."
    if spu_protocol:
        caption += f"\nPairs are Hushring / SPU {spu_protocol}. The ratio is SPU's time over ours."
    return f"{caption}\n\n{table(comparisons)}"


def main() -> int:
    options = _parser().parse_intermixed_args()
    try:
        print(_benchmark(options))
    except (engine.ConfigError, BenchmarkError) as error:
        print(error, file=sys.stderr)
        return 1 if isinstance(error, BenchmarkError) else 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
