"""Running the real command, and small scenarios for it."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """\
def payroll(salaries, grades, bonus):
    pay = salaries + bonus
    return {"mean": pay.mean(), "senior": (pay * (grades[:, 1] > 3)).sum()}
"""
SCENARIO = """\
parties: [alice, bob, carol]
program: payroll.py:payroll
inputs:
  salaries: {owner: alice, file: alice.csv, column: salary, range: [0, 1e7]}
  grades: {owner: bob, file: bob.csv, columns: [age, grade]}
  bonus: {owner: carol, value: 1200.5}
outputs: {mean: [alice, bob], senior: alice}
"""
MEAN = 51200.5
SENIOR = 112401.0
JOIN = """\
parties: [alice, bob, carol]
program: rows.py:rows
inputs:
  people:
    join:
      - {owner: alice, file: patients.csv, key: id, columns: %s}
      - {owner: bob, file: claims.csv, key: member, columns: [cost], repeats: true}
outputs: alice
""".replace("%s", "{age: {dtype: integer}, region: {categories: [north, south]}}")
JOINED = [(0, 0, 0, False)] * 2 + [(30, 0, -1.5, True), (30, 0, 2.5, True), (40, 1, 6, True)]


def write_join(directory, scenario=JOIN):
    directory.mkdir(exist_ok=True)
    (directory / "patients.csv").write_text("id,age,region\n007,30,north\nb,40,south\nc,50,south\n")
    (directory / "claims.csv").write_text("member,cost\n7,9\n007,2.5\nb,6\nd,8\n007,-1.5\n")
    (directory / "rows.py").write_text("def rows(people):\n    return people\n")
    (directory / "s.yaml").write_text(scenario)
    return directory / "s.yaml"


def rows_of(table):
    return sorted(zip(*(table[name] for name in ("age", "region", "cost", "matched")), strict=True))


def write_payroll(directory, scenario=SCENARIO, program=PROGRAM):
    directory.mkdir(exist_ok=True)
    (directory / "alice.csv").write_text("name,salary\na,40000\nb,50000\nc,60000\n")
    (directory / "bob.csv").write_text("age,grade\n30,2\n40,4\n50,5\n")
    (directory / "payroll.py").write_text(program)
    (directory / "s.yaml").write_text(scenario)
    return directory / "s.yaml"


def start(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "engine", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        **options,
    )


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=60)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def hushring(*arguments, status=0):
    done = finish(start(*arguments))
    assert done.returncode == status, done.stderr
    return done


def run_json(*arguments):
    return json.loads(hushring("run", *arguments, "--json").stdout)
