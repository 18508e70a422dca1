"""A worker that counts the words in its share of some text files.

raddle run --near "file://$PWD/docs/*.md" -n 4 --output counts -- python examples/count.py
"""

import os
import re
import sys
from collections import Counter

import raddle.worker

index, attempt = int(os.environ["RADDLE_INDEX"]), int(os.environ["RADDLE_ATTEMPT"])

counts = Counter[str]()
for line in raddle.worker.lines():
    counts.update(re.findall(r"[a-z]+", line.lower()))

with raddle.worker.open_output(f"part-{index}.tsv") as file:
    file.writelines(f"{word}\t{count}\n".encode() for word, count in counts.items())

if "--fail-once" in sys.argv and (index, attempt) == (1, 0):
    sys.exit("failing on purpose, after writing a file")
