import asyncio
import json
import os
import signal
import subprocess
import sys

import aiohttp
import numpy as np
import pytest

from examples.web_service import WEIGHTS, score
from tests.runtime.trio import ROOT

BAD = ["{", "[]", "{}"] + [
    json.dumps({"features": row}) for row in (None, "text", [1, 2], [1, 2, 3, 1e9], [np.nan] * 4)
]


async def post_all(url, bodies):
    async def post(body):
        async with session.post(url, data=body) as response:
            return response.status, await response.json()

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session:
        return await asyncio.gather(*map(post, bodies))


@pytest.mark.long
def test_concurrent_requests_among_bad_ones():
    rows = np.random.default_rng(0).uniform(-5, 5, (30, 4))
    good = [json.dumps({"features": row}) for row in rows.tolist()]
    with subprocess.Popen(
        [sys.executable, ROOT / "examples" / "web_service.py", "--port", "0"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as service:
        try:
            url = service.stdout.readline().split()[-1]
            answers = asyncio.run(post_all(url, good[:15] + BAD + good[15:]))
            service.send_signal(signal.SIGINT)
            _, log = service.communicate(timeout=30)
        finally:
            service.kill()
    assert [status for status, _ in answers] == [200] * 15 + [400] * len(BAD) + [200] * 15
    scores = [body["score"] for status, body in answers if status == 200]
    np.testing.assert_allclose(scores, score(WEIGHTS, rows), atol=1e-6)
    assert service.returncode == 0 and "Traceback" not in log
