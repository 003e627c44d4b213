"""Each run's latest prompt, for its page. This is text, so it is opt-in and never leaves memory."""

from collections.abc import Container

from cachetools import LRUCache

from hstar.conversation.prompt import Prompt

CAPACITY_BYTES = 32 * 1024 * 1024
"""In bytes of request body."""
LEAST_BYTES = 32 * 1024


class HeldPrompts:
    def __init__(self) -> None:
        self._held: LRUCache[tuple[str, str], tuple[Prompt, int]] = LRUCache(
            CAPACITY_BYTES, lambda held: held[1]
        )

    def hold(self, workspace: str, run: str, prompt: Prompt, body_bytes: int) -> None:
        self._held.pop((workspace, run), None)
        if body_bytes <= CAPACITY_BYTES:
            self._held[workspace, run] = prompt, max(LEAST_BYTES, body_bytes)

    def get(self, workspace: str, run: str) -> Prompt | None:
        held = self._held.get((workspace, run))
        return held[0] if held else None

    def keep_only(self, workspaces: Container[str]) -> None:
        for key in [key for key in self._held if key[0] not in workspaces]:
            del self._held[key]
