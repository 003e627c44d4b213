"""Write a tiny hybrid model with random weights and another model's tokenizer: hybrid-model.py SOURCE TARGET

Its first block is a convolution with a running state, so llama.cpp can rewind it only to a checkpoint.
"""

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


def write_hybrid(source: Path, target: Path) -> None:
    fields, partial = gguf.GGUFReader(source).fields, target.with_suffix(".part")
    writer = gguf.GGUFWriter(partial, "lfm2")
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

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_hybrid(Path(sys.argv[1]), Path(sys.argv[2]))
