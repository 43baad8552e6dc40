"""Peak memory of one LoRA step at length 512 on large Llamas with random weights."""

import argparse
import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lora_tasks import train, write_rows
from method import print_heading, print_row

LENGTH = 512


@dataclass(frozen=True)
class Llama:
    name: str
    base_weights: str
    vocabulary: int
    width: int
    hidden: int
    layers: int
    kv_heads: int
    is_tied: bool
    heads: int = 32

    def shapes(self) -> dict[str, tuple[int, ...]]:
        d, kv = self.width, self.width // self.heads * self.kv_heads
        block = {"input_layernorm": (d,), "post_attention_layernorm": (d,)}
        matrices = {f"self_attn.{x}_proj": (kv if x in "kv" else d, d) for x in "qkvo"}
        matrices |= {"mlp.gate_proj": (self.hidden, d), "mlp.up_proj": (self.hidden, d)}
        matrices |= {"mlp.down_proj": (d, self.hidden)}
        shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (self.vocabulary, d)}
        for layer in range(self.layers):
            for name, shape in (*block.items(), *matrices.items()):
                shapes[f"model.layers.{layer}.{name}"] = shape
        shapes["model.norm"] = (d,)
        return shapes if self.is_tied else shapes | {"lm_head": (self.vocabulary, d)}


MODELS = [
    Llama("SmolLM2-1.7B", "int8", 49152, 2048, 8192, 24, kv_heads=32, is_tied=True),
    Llama("Llama 3 8B", "int4", 128256, 4096, 14336, 32, kv_heads=8, is_tied=False),
]


def write_model(model: Llama, folder: Path) -> None:
    """In bfloat16, piece by piece, so that it need not fit the memory."""
    config = {"model_type": "llama", "vocab_size": model.vocabulary, "hidden_size": model.width}
    config |= {"intermediate_size": model.hidden, "num_hidden_layers": model.layers}
    config |= {"num_attention_heads": model.heads, "num_key_value_heads": model.kv_heads}
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": model.is_tied}))
    header, end = {}, 0
    for name, shape in model.shapes().items():
        start, end = end, end + 2 * int(np.prod(shape))
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    noise = np.random.default_rng(0).normal(0, 0.02, 4_000_037).astype("<f4").view("<u2")[1::2]
    text, piece = json.dumps(header).encode(), noise.tobytes()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in model.shapes().values():
            size = 2 * int(np.prod(shape))
            values = piece if len(shape) == 2 else b"\x80\x3f" * shape[0]  # gains are 1
            for at in range(0, size, len(values)):
                file.write(values[: size - at])


def conversation(answer: str) -> dict[str, list[dict[str, str]]]:
    return {
        "messages": [{"role": "user", "content": "Go"}, {"role": "assistant", "content": answer}]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a model's folder, for its tokenizer")
    options = parser.parse_args()
    print_heading("no peer", "Shape", "`base_weights`", "Peak GiB")
    for model in MODELS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for path in options.tokenizer.glob("tokenizer*.json"):
                shutil.copy(path, folder)
            write_model(model, folder)
            data = write_rows(folder / "train.jsonl", [conversation("one two " * LENGTH)])
            held_out = write_rows(folder / "val.jsonl", [conversation("one")])
            run = train(
                *(folder, data, "--val_data", held_out, "--sequence_length", LENGTH),
                *("--num_iterations", 1, "--base_weights", model.base_weights),
            )
        print_row(model.name, model.base_weights, f"{run.peak_mib / 1024:.2f}")


if __name__ == "__main__":
    main()
