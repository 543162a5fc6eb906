"""Makes `datasets` load a folder as GLUE's MRPC, from the files that text.py has put there."""

import json
import sys
from pathlib import Path

target = Path(sys.argv[1])
splits = [{"split": path.stem, "path": path.name} for path in sorted(target.glob("*.jsonl"))]
header = json.dumps({"configs": [{"config_name": "mrpc", "data_files": splits}]})
(target / "README.md").write_text(f"---\n{header}\n---\n")
