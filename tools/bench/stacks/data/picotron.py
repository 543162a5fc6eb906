"""Makes picotron's configurations from its template: to train, to resume, and for one process."""

import json
import sys
from pathlib import Path
from typing import Any

TINY: dict[str, dict[str, Any]] = {
    "model": {
        "name": "llama",
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
    },
    "training": {
        "total_train_steps": 8,
        "seq_length": 15,
        "micro_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "learning_rate": 1e-2,
    },
    "dataset": {"name": "words"},
    "checkpoint": {"save_frequency": 3},
    "environment": {"FLASH_ATTEN": "0", "HF_TOKEN": "none"},
}

config = json.loads(Path("template/base_config.json").read_text())
for section, values in TINY.items():
    config[section] |= values
Path("one.json").write_text(json.dumps(config))
config["distributed"][sys.argv[1]] = 2
Path("train.json").write_text(json.dumps(config))
config["checkpoint"]["load_path"] = "ckpt/3"
Path("resume.json").write_text(json.dumps(config))
