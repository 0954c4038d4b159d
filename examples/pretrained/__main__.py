"""Classify secret inputs with a secret pretrained model, and compare with PyTorch in the clear.

    python -m examples.pretrained resnet50 --protocol 3pc --keep resnet50

Alice owns the weights. Bob owns the photograph or the sentences, and alone learns the logits.
Under 3pc, Carol helps. PyTorch only exports the model and checks the answer: the parties are the
processes of an ordinary `hushring run`, and read nothing but the files written here.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from examples.pretrained.running import HUSHRING, Run, run_scenario

try:
    from examples.pretrained import images, text
    from examples.pretrained.task import Task
except ModuleNotFoundError as missing:
    sys.exit(f"This example needs {missing.name}: pip install -e '.[torch,models]'")

_MODEL, _SKELETON = "model.onnx", "skeleton.onnx"
_PHOTOGRAPHS = ["chelsea", "coffee", "rocket", "astronaut"]
_SCENARIO = """\
protocol: {protocol}
ring: 64
parties: [{parties}]
model: {{file: {model}, skeleton: {skeleton}, owner: alice}}
inputs:
{inputs}
outputs: bob
"""


def main() -> int:
    arguments = _arguments()
    if arguments.model == "distilbert":
        task = text.distilbert()
    else:
        load = images.resnet50 if arguments.model == "resnet50" else images.resnet18
        task = load(arguments.photographs)
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.keep or Path(scratch)
        directory.mkdir(parents=True, exist_ok=True)
        task.export(directory / _MODEL)
        skeleton = ["model", "skeleton", directory / _MODEL, "--out", directory / _SKELETON]
        subprocess.run([*HUSHRING, *skeleton], check=True, stdout=sys.stderr)
        agreed = True
        for request in task.requests:
            run = run_scenario(_write_scenario(task, request, arguments.protocol, directory))
            agreed &= _compare(task, request, run)
            _show_cost(run)
    print("Every label is PyTorch's." if agreed else "A label differs from PyTorch's.")
    return 0 if agreed else 1


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m examples.pretrained",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("model", choices=["resnet50", "resnet18", "distilbert"])
    parser.add_argument("--protocol", choices=["3pc", "2pc-dealer", "2pc"], default="3pc")
    parser.add_argument(
        "--photographs",
        nargs="+",
        choices=_PHOTOGRAPHS,
        default=_PHOTOGRAPHS[:2],
        help="for the ResNets: one run each (default: the first two)",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave the model, inputs and scenarios here"
    )
    arguments = parser.parse_args()
    keep = arguments.keep
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        parser.error(f"--keep: {keep} is in use. Name a new or empty directory.")
    return arguments


def _write_scenario(task: Task, request: str, protocol: str, directory: Path) -> Path:
    inputs = []
    for name, array in task.requests[request].items():
        file = f"{request}.{name}.npy"
        np.save(directory / file, array)
        inputs.append(f"  {name}: {{owner: bob, file: {file}}}")
    scenario = directory / f"{request}.yaml"
    scenario.write_text(
        _SCENARIO.format(
            protocol=protocol,
            parties="alice, bob, carol" if protocol == "3pc" else "alice, bob",
            model=_MODEL,
            skeleton=_SKELETON,
            inputs="\n".join(inputs),
        )
    )
    return scenario


def _compare(task: Task, request: str, run: Run) -> bool:
    (secret,) = map(np.array, run.report["outputs"]["bob"].values())
    clear = task.in_the_clear(task.requests[request])
    for caption, ours, theirs in zip(task.captions[request], secret, clear, strict=True):
        print(caption)
        print(f"  in secret     {task.labels[int(ours.argmax())]}")
        print(f"  in the clear  {task.labels[int(theirs.argmax())]}")
        print(f"  logits        within {np.abs(ours - theirs).max():.2g}")
    return np.array_equal(secret.argmax(axis=1), clear.argmax(axis=1))


def _show_cost(run: Run) -> None:
    for phase in ("online", "offline"):
        cost = run.report["profile"][phase]
        print(
            f"  {phase:<13} {cost['seconds']:.1f} s, {cost['bytes'] / 1e6:,.0f} MB, "
            f"{cost['rounds']:,} rounds"
        )
    peaks = ", ".join(f"{name} {peak / 1e6:,.0f} MB" for name, peak in run.peak_bytes.items())
    print(f"  whole command {run.seconds:.1f} s")
    print(f"  peak memory   {peaks or 'not measured on this system'}", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failed:  # hushring has already said why.
        sys.exit(failed.returncode)
