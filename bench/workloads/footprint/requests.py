"""Eight threads render pages, and keep some in a cache. Pages are small, then large for a while, then small again.

Python's own allocator serves blocks of up to 512 bytes, as it does by default.
"""

import os
import random
import threading
import zlib
from queue import SimpleQueue

from steps import Steps

Row = dict[str, int | str]


def serve(orders: SimpleQueue[int], answers: SimpleQueue[int], dice: random.Random) -> None:
    cache: dict[int, tuple[bytes, int, list[Row]]] = {}
    while scale := orders.get():
        total = 0
        for _ in range(20):
            rows: list[Row] = [
                {"id": n, "text": "lorem " * (4 + int(dice.random() * scale))} for n in range(1 + dice.randrange(30))
            ]
            page = "".join([f"<li id={row['id']}>{row['text']}</li>" for row in rows]).encode()
            old = cache.get(slot := dice.randrange(500))
            if old and zlib.crc32(old[0]) != old[1]:
                os.abort()
            cache[slot] = page, zlib.crc32(page), rows[:3]
            total += len(page)
        answers.put(total)


def main() -> None:
    queues: list[SimpleQueue[int]] = [SimpleQueue() for _ in range(8)]
    answers: SimpleQueue[int] = SimpleQueue()
    for number, orders in enumerate(queues):
        threading.Thread(target=serve, args=(orders, answers, random.Random(number)), daemon=True).start()
    checksum, steps = 0, Steps(os.getpid())
    for step in range(100):
        for orders in queues:
            orders.put(300 if 25 <= step < 50 else 60)
        checksum += sum(answers.get() for _ in queues)
        steps.end()
    steps.idle_and_report()
    print("requests.py", checksum)


main()
