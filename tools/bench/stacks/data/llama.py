"""Makes a tiny Llama with random weights, and a tokenizer for the words of text.py.

The files are in Hugging Face's formats. They are written without its libraries, which take long to
import, and whose versions do not all read what the others write.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from text import WORDS

SPECIAL = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
VOCABULARY = {word: number for number, word in enumerate([*SPECIAL.values(), *WORDS])}
ROWS, WIDTH, INNER, LENGTH = 32, 16, 32, 32


def write_tokenizer(target: Path) -> None:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": VOCABULARY[s], "content": s, "special": True} | flags for s in SPECIAL.values()]
    tokenizer = {
        "version": "1.0",
        "added_tokens": added,
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "<unk>"},
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": LENGTH}
    inputs = {"model_input_names": ["input_ids", "attention_mask"]}
    (target / "tokenizer.json").write_text(json.dumps(tokenizer))
    (target / "tokenizer_config.json").write_text(json.dumps(SPECIAL | settings | inputs))


def shapes(layers: int) -> dict[str, tuple[int, ...]]:
    layer: dict[str, tuple[int, ...]] = {
        **{f"self_attn.{letter}_proj": (WIDTH, WIDTH) for letter in "qkvo"},
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
    }
    return {
        "model.embed_tokens": (ROWS, WIDTH),
        **{f"model.layers.{n}.{name}": layer[name] for n in range(layers) for name in layer},
        "model.norm": (WIDTH,),
        "lm_head": (ROWS, WIDTH),
    }


def write_model(target: Path, layers: int) -> None:
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": ROWS,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": LENGTH,
        "pad_token_id": 0,
    }
    (target / "config.json").write_text(json.dumps(config))
    generator = np.random.default_rng(0)
    index: dict[str, object] = {"__metadata__": {"format": "pt"}}
    body = b""
    for name, shape in shapes(layers).items():
        values = generator.normal(len(shape) == 1, 0.02, shape).astype("<f4").tobytes()
        offsets = [len(body), len(body) + len(values)]
        index[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        body += values
    head = json.dumps(index).encode()
    head += b" " * (-len(head) % 8)
    (target / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", type=Path, nargs="+")
    parser.add_argument("--layers", type=int, default=1)
    options = parser.parse_args()
    for target in options.targets:
        target.mkdir(parents=True, exist_ok=True)
        write_tokenizer(target)
        write_model(target, options.layers)


if __name__ == "__main__":
    main()
