"""Adds up what count.py's workers wrote, and checks it against a plain count of the same files.

python examples/check.py counts docs/*.md
"""

import re
import sys
from collections import Counter
from pathlib import Path

output, *files = map(Path, sys.argv[1:])

found = Counter[str]()
for part in output.glob("part-*.tsv"):
    for word, count in map(str.split, part.read_text().splitlines()):
        found[word] += int(count)

expected = Counter(word for file in files for word in re.findall(r"[a-z]+", file.read_text("utf-8").lower()))
if found != expected or not (output / "_SUCCESS").exists():
    sys.exit(f"wrong or unfinished: the workers counted {found.total():,} words of {expected.total():,}")
print(f"{found.total():,} words in {len(files)} files; the commonest are", end=" ")
print(", ".join(f"{word} ({count:,})" for word, count in found.most_common(3)))
print("A plain count of the same files agrees on every word.")
