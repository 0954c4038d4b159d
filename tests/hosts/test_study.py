"""A study, a broken link and a full disk, each on hosts of their own."""

import json
import signal
import time

import numpy as np
import pytest

from tests.cli.command import finish
from tests.hosts.network import introduce, open_hosts, succeed
from tests.workflows.contributors.survey import FIRMS, staff_of
from tests.workflows.contributors.test_commands import COMPUTATION, PROGRAM, assert_sums

pytestmark = pytest.mark.long

PARTIES = ["north", "south", "west"]
CLUSTER = "parties:\n" + "".join(
    f'  {name}: {{address: "10.0.0.{at}:7001", certificate: {name}.crt}}\n'
    for at, name in enumerate(PARTIES, 1)
)
STUDY = f"{CLUSTER}contributors: { {x: f'{x}.crt' for x in FIRMS} }\n{COMPUTATION}"
# The mount is this process's alone. A page holds the inbox's own file, and another one share.
ON_A_SMALL_DISK = """\
import os, subprocess
from engine.cli import main
os.mkdir("small")
size = 2 * os.sysconf("SC_PAGESIZE")
subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", "small"], check=True)
main()
"""
CHAIN = """\
import engine
def chain(x, y):
    return engine.scan(lambda z, _: (z * y + 1, None), x, length=150)[0]
"""
SLOW = f"""{CLUSTER}program: chain.py:chain
network: wan
reconnect: 10
timeout: 8
inputs:
  x: {{owner: north, value: 3.0}}
  y: {{owner: south, value: 0.99}}
outputs: west
"""


def wait_for(process, text):
    while text not in (line := process.stderr.readline()):
        assert line, process.stdout.read()


def test_contributors_submit_to_parties_that_come_and_go():
    with open_hosts(*PARTIES, *FIRMS) as hosts:
        introduce(hosts)
        for name, host in hosts.items():
            (host.directory / "s.yaml").write_text(STUDY)
            (host.directory / "totals.py").write_text(PROGRAM)
            if name in FIRMS:
                staff_of(name).to_csv(host.directory / f"{name}.csv", index=False)
                for other in {*FIRMS} - {name}:
                    (host.directory / f"{other}.crt").unlink()

        def seat(party, inbox="inbox"):
            return "s.yaml", "--party", party, "--inbox", inbox

        def submit(firm, *more):
            return hosts[firm].start("submit", "s.yaml", "--contributor", firm, *more)

        submitting = [submit(firm) for firm in FIRMS[:3]]
        for party in PARTIES:
            collector = hosts[party].start("collect", *seat(party))
            for _ in submitting:
                wait_for(collector, "has stored")
            collector.send_signal(signal.SIGTERM)
            collector.wait()
        assert all("Receipt for" in succeed(process).stdout for process in submitting)

        full = hosts["west"].python("-c", ON_A_SMALL_DISK, "collect", *seat("west", "small"))
        wait_for(full, "Collecting")
        for refusal in False, True:
            done = finish(submit("delta", "--set", "wait=0.5"))
            assert done.returncode == 1 and ("No space left" in done.stderr) == refusal
        full.kill()

        north, *_ = map(succeed, [hosts[x].start("run", *seat(x), "--json") for x in PARTIES])
        assert_sums(json.loads(north.stdout)["outputs"]["north"]["result"], FIRMS[:3])


def test_a_job_outlives_a_link_that_is_down_for_five_seconds():
    with open_hosts(*PARTIES) as hosts:
        introduce(hosts)
        for host in hosts.values():
            (host.directory / "s.yaml").write_text(SLOW)
            (host.directory / "chain.py").write_text(CHAIN)
        running = [
            host.start("run", "s.yaml", "--party", name, "--json", "--audit", "audit")
            for name, host in hosts.items()
        ]
        wait_for(running[1], "Job 'scenario'")
        time.sleep(0.5)
        hosts["south"].down()
        time.sleep(5)
        assert [process.poll() for process in running] == [None] * 3
        hosts["south"].up()
        *_, west = map(succeed, running)
        expected = 3 * 0.99**150 + np.sum(0.99 ** np.arange(150))
        assert json.loads(west.stdout)["outputs"]["west"] == {"result": pytest.approx(expected)}
        line = json.loads((hosts["south"].directory / "audit").read_text().splitlines()[-1])
        assert (line["ending"], [*line["peers"]]) == ("success", ["north", "west"])
