import pytest

from hstar.upstream.kinds.base import quantisation_in


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen3-Coder-30B-A3B-Instruct-Q4_K_M.gguf", "Q4_K_M"),
        ("qwen2.5-7b-instruct-q8_0-00001-of-00003.gguf", "Q8_0"),
        ("GLM-4.5-Air-UD-IQ2_XXS.gguf", "IQ2_XXS"),
        ("unsloth/gemma-3-27b-it-GGUF:Q6_K", "Q6_K"),
        ("gpt-oss-20b-mxfp4.gguf", "MXFP4"),
        ("model.bf16.gguf", "BF16"),
        ("Qwen/Qwen2.5-72B-Instruct-GPTQ-Int4", "GPTQ-INT4"),
        ("/models/Llama-3.1-8B-Instruct-FP8/", "FP8"),
        ("C:\\Q4_0\\QwQ-32B.gguf", ""),
        ("Qwen/Qwen3-8B", ""),
    ],
)
def test_quantisation_is_read_from_a_name(name, expected):
    assert quantisation_in(name) == expected
