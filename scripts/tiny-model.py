"""Make a tiny GGUF model from another: tiny-model.py slim|hybrid SOURCE TARGET"""

import sys
from pathlib import Path

import gguf
import numpy as np

WINDOW = 131072
WIDTH = 32
KERNEL = 3
SQUARE, VECTOR = (WIDTH, WIDTH), (WIDTH,)
EVERY_BLOCK = {
    "attn_norm": VECTOR,
    "ffn_norm": VECTOR,
    "ffn_gate": SQUARE,
    "ffn_up": SQUARE,
    "ffn_down": SQUARE,
}
CONVOLUTION = {
    "shortconv.conv": (WIDTH, KERNEL),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": SQUARE,
}
ATTENTION = {f"attn_{name}": SQUARE for name in ("q", "k", "v", "output")}
ATTENTION_NORMS = {"attn_q_norm": VECTOR, "attn_k_norm": VECTOR}


def slim(reader: gguf.GGUFReader) -> gguf.GGUFWriter:
    """The model cut down to its first block.

    What is left talks nonsense. But its attention and KV cache are real, so it slows with depth as a
    large model does, and two cores are enough to take it through tens of thousands of tokens.
    """
    architecture = reader.fields["general.architecture"].contents()
    changed = {f"{architecture}.block_count": 1, f"{architecture}.context_length": WINDOW}
    writer = gguf.GGUFWriter(None, architecture)
    for key, field in reader.fields.items():
        if key.startswith("GGUF.") or key == "general.architecture":  # the writer adds these
            continue
        kind, *element = field.types
        writer.add_key_value(key, changed.get(key, field.contents()), kind, *element)
    for tensor in reader.tensors:
        if tensor.name.startswith("blk.0.") or not tensor.name.startswith("blk."):
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    return writer


def hybrid(reader: gguf.GGUFReader) -> gguf.GGUFWriter:
    """A model with random weights, and only the tokenizer of the other.

    Its first block is a convolution with a running state, so llama.cpp can rewind it only to a checkpoint.
    """
    fields, writer = reader.fields, gguf.GGUFWriter(None, "lfm2")
    writer.add_block_count(2)
    writer.add_context_length(WINDOW)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_head_count_kv([0, 1])
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_shortconv_l_cache(KERNEL)
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)

    shapes = {"token_embd": (len(fields["tokenizer.ggml.tokens"].data), WIDTH), "token_embd_norm": VECTOR}
    for number, block in enumerate((CONVOLUTION, ATTENTION | ATTENTION_NORMS)):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in (EVERY_BLOCK | block).items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.1, shape).astype(np.float32))
    return writer


def save(writer: gguf.GGUFWriter, target: Path) -> None:
    partial = target.with_suffix(".part")
    writer.write_header_to_file(partial)
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["slim" | "hybrid" as kind, source, target]:
            make = slim if kind == "slim" else hybrid
            save(make(gguf.GGUFReader(source)), Path(target))
        case _:
            sys.exit(__doc__)
