"""redis_cache.py SERVER lru|delete: a Redis server on $FOOTPRINT_PRELOAD.

lru: a cache of 64 MiB whose values grow from 240 to 492 bytes, while one old key in 16 stays in demand.
delete: 300,000 values of 60 to 400 bytes, of which four in five are deleted at random.

Debian's Redis links libjemalloc.so.2 and calls plain malloc, so a preload serves it: libc.so.6 too, if it is named.
"""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

from steps import Steps


def key(number: int) -> bytes:
    return b"key:%d" % number


class Client:
    """A connection to a server that may still be starting. `size` gives the length of each numbered value."""

    def __init__(self, server: subprocess.Popen[bytes], path: str, size: Callable[[int], int]) -> None:
        connection = socket.socket(socket.AF_UNIX)
        while connection.connect_ex(path):
            assert server.poll() is None, "the server has ended"
            time.sleep(0.05)
        self.stream = connection.makefile("rwb")
        self.size = size

    def answer(self) -> bytes:
        """The next reply, which is empty for a missing key."""
        line = self.stream.readline()
        if line[:1] in (b"+", b":"):
            return line[1:-2]
        assert line[:1] == b"$", line
        return b"" if line[1:2] == b"-" else self.stream.read(int(line[1:]) + 2)[:-2]

    def send(self, *commands: list[bytes]) -> list[bytes]:
        for words in commands:
            encoded = [b"$%d\r\n%s\r\n" % (len(word), word) for word in words]
            self.stream.write(b"*%d\r\n" % len(words) + b"".join(encoded))
        self.stream.flush()
        return [self.answer() for _ in commands]

    def value(self, number: int) -> bytes:
        return key(number).ljust(self.size(number), b".")

    def store(self, first: int, count: int) -> None:
        batches = [range(start, start + 50) for start in range(first, first + count, 50)]
        self.send(*[[b"MSET"] + [word for n in batch for word in (key(n), self.value(n))] for batch in batches])

    def check_values(self, numbers: Sequence[int]) -> None:
        values = self.send(*[[b"GET", key(number)] for number in numbers])
        found = [(number, value) for number, value in zip(numbers, values) if value]
        assert len(found) > 100 and all(value == self.value(number) for number, value in found)

    def is_on_jemalloc(self) -> bool:
        """The server reports jemalloc's own counts, which show whether that served the data."""
        lines = self.send([b"INFO", b"memory"])[0].decode().split()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        return int(info["allocator_allocated"]) > int(info["used_memory"]) / 2


def growing_size(number: int) -> int:
    return 240 if number < 200_000 else 492


def scattered_size(number: int) -> int:
    return 60 + number * 2654435761 % 2**32 * 340 // 2**32


def lru(client: Client, steps: Steps) -> Sequence[int]:
    """Returns numbers of which many are still stored."""
    hot = random.Random(1).sample(range(200_000), 12_500)
    for step in range(100):
        if step < 40:
            client.store(step * 5000, 5000)
        else:
            client.store(step * 2500 + 100_000, 2500)
        client.send([b"TOUCH"] + [key(number) for number in hot[step % 10 :: 10]])
        steps.end()
    return hot[:500] + list(range(349_500, 350_000))


def delete(client: Client, steps: Steps) -> Sequence[int]:
    """Returns numbers of which many are still stored."""
    for step in range(40):
        client.store(step * 7500, 7500)
        steps.end()
    doomed = random.Random(1).sample(range(300_000), 240_000)
    for step in range(30):
        assert client.send([b"DEL"] + [key(number) for number in doomed[step::30]]) == [b"8000"]
        steps.end()
    return range(1000)


def run(program: str, mode: str, folder: str) -> None:
    work, size, limits = {
        "lru": (lru, growing_size, ["--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"]),
        "delete": (delete, scattered_size, []),
    }[mode]
    preload, path = os.environ["FOOTPRINT_PRELOAD"], f"{folder}/socket"
    # Redis overrides MALLOC_CONF with a setting of its own.
    background = "yes" if "background_thread:true" in os.environ.get("MALLOC_CONF", "") else "no"
    command = [program, "--port", "0", "--unixsocket", path, "--dir", folder, "--save", ""]
    command += ["--jemalloc-bg-thread", background, *limits]
    with subprocess.Popen(command, env={**os.environ, "LD_PRELOAD": preload}, stdout=subprocess.DEVNULL) as server:
        try:
            client = Client(server, path, size)
            steps = Steps(server.pid)
            survivors = work(client, steps)
            steps.idle_and_report()
            client.check_values(survivors)
            assert client.is_on_jemalloc() == preload.startswith("libjemalloc"), "the wrong allocator served"
        finally:
            server.kill()
    print("redis", mode, "ok")


# The harness's time limit must end the server too.
signal.signal(signal.SIGALRM, lambda *_: sys.exit("out of time"))
with tempfile.TemporaryDirectory() as scratch:
    run(sys.argv[1], sys.argv[2], scratch)
