import socket
from contextlib import ExitStack

from engine.net.identity import write_identity

NAMES = ["alice", "bob", "carol"]


def write_cluster(directory, names=NAMES):
    lines = ["parties:"]
    with ExitStack() as stack:
        for name in names:
            port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            write_identity(name, directory)
            lines.append(f'  {name}: {{address: "127.0.0.1:{port}", certificate: {name}.crt}}')
    (directory / "cluster.yaml").write_text("\n".join(lines))
    return directory / "cluster.yaml"
