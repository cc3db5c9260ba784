"""Does the same work twice: in Python, which leaks nothing, and through an extension that forgets a reference."""
import json

import forgetful
import hunkgc

names = json.loads(json.dumps([f"café number {number}" for number in range(100)]))

print(sum(len(name.encode()) for name in names), "bytes,", hunkgc.check_leaks(), "leaks", flush=True)
print(sum(forgetful.utf8_length(name) for name in names), "bytes,", hunkgc.check_leaks(), "leaks")
