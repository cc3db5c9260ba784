"""The pace and the figures of the Python footprint workloads, as footprint.h has them for C."""

import os
import sys
import time


class Steps:
    """Steps of 100 ms, with a sample of one process's resident size at the end of each."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.samples: list[float] = []
        self.due = time.monotonic()
        self.late = 0.0

    def status_mib(self, field: str) -> float:
        with open(f"/proc/{self.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024

    def end(self) -> None:
        self.samples.append(self.status_mib("VmRSS"))
        now = time.monotonic()
        self.late += max(0, now - self.due - 0.1)
        self.due = max(self.due + 0.1, now)
        time.sleep(self.due - now)

    def idle_and_report(self) -> None:
        time.sleep(int(os.environ.get("FOOTPRINT_IDLE", 13)))
        figures = {
            "peak_rss_mib": self.status_mib("VmHWM"),
            "mean_rss_mib": sum(self.samples) / len(self.samples),
            "idle_rss_mib": self.status_mib("VmRSS"),
            "late_s": self.late,
        }
        for name, figure in figures.items():
            print(f"{name}={figure:.2f}", file=sys.stderr)
