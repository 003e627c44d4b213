"""The backend for each kind of server."""

from hstar.upstream.kinds import generic, llamacpp, llamaswap, ollama, vllm
from hstar.upstream.kinds.info import Kind

BACKENDS = {
    Kind.LLAMACPP: llamacpp.BACKEND,
    Kind.LLAMASWAP: llamaswap.BACKEND,
    Kind.OLLAMA: ollama.BACKEND,
    Kind.VLLM: vllm.BACKEND,
    Kind.GENERIC: generic.BACKEND,
}
