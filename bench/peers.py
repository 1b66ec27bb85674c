"""The functions of `peer_solvers`, called in the environment that FASTREG_PEERS names.

glmstar, adelie and celer have no wheels for this Python. `clock` leaves out the time that it takes
to send them the data.
"""

import atexit
import functools
import os
import signal
import subprocess
import tempfile
import time
from multiprocessing.connection import Client
from pathlib import Path

import scipy.sparse

_transfers = 0.0


def clock():
    return time.perf_counter() - _transfers


@functools.cache
def _server():
    address = str(Path(tempfile.mkdtemp()) / "peers")
    command = (
        Path(os.environ["FASTREG_PEERS"]) / "bin" / "python",
        Path(__file__).with_name("peer_solvers.py"),
        address,
    )
    server = subprocess.Popen(command, stdout=subprocess.PIPE)
    atexit.register(server.kill)
    server.stdout.readline()
    return address


@functools.cache
def _worker():
    connection = Client(_server())
    pid = connection.recv()
    return connection, pid


def call(name, *arguments, limit=None):
    """Raises TimeoutError, and stops the peer, after `limit` seconds."""
    global _transfers
    began, (connection, pid) = time.perf_counter(), _worker()
    connection.send((name, arguments))
    if not connection.poll(limit):
        os.kill(pid, signal.SIGKILL)
        _worker.cache_clear()
        raise TimeoutError
    try:
        output, seconds = connection.recv()
    except EOFError:  # the peer has crashed
        _worker.cache_clear()
        raise
    _transfers += time.perf_counter() - began - seconds
    return output


def coefs_of(output):
    """Those of a peer's coefficients and intercepts, or of fastreg's path or `cv`."""
    if isinstance(output, tuple):
        return scipy.sparse.csr_array(output[0])
    return getattr(output, "path", output).coefs_sparse


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return functools.partial(call, name)


_PATHS = {
    "glmstar": "glmstar",
    "adelie": "adelie_path",
    "scikit-learn": "scikit_learn",
    "celer": "celer_path",
}
PATHS = {peer: functools.partial(call, name) for peer, name in _PATHS.items()}
