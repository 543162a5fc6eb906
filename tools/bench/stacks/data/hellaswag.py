"""Makes questions of random words in the format of HellaSwag."""

import json
import random
import sys
from pathlib import Path

from text import sentence

target, generator = Path(sys.argv[1]), random.Random(0)
target.parent.mkdir(parents=True, exist_ok=True)
with target.open("w") as file:
    for label in range(4):
        context, *endings = (sentence(1, generator) for _ in range(5))
        print(json.dumps({"ctx": context, "endings": endings, "label": label}), file=file)
