"""Each run's label and latest prompt, for the pages. This is text, so it never leaves memory."""

from collections.abc import Container

from cachetools import FIFOCache, LRUCache

from hstar.conversation.decide import Assessment
from hstar.dialects.transcript import Transcript
from hstar.runs.labels import Label, folder_in, opening_of

CAPACITY_BYTES = 32 * 1024 * 1024
"""In bytes of request body."""
LEAST_BYTES = 32 * 1024
MAX_LABELS = 10_000


class HeldPrompts:
    def __init__(self) -> None:
        self._held: LRUCache[tuple[str, str], tuple[Assessment, int]] = LRUCache(
            CAPACITY_BYTES, lambda held: held[1]
        )
        self._labels: FIFOCache[tuple[str, str], Label] = FIFOCache(MAX_LABELS)

    def label(self, workspace: str, run: str, transcript: Transcript, inspect: bool) -> None:
        known = self._labels.get((workspace, run))
        if known is None or (inspect and not known.opening):
            self._labels[workspace, run] = Label(
                folder_in(transcript), opening_of(transcript) if inspect else ""
            )

    def labels_in(self, workspace: str) -> dict[str, Label]:
        return {run: label for (owner, run), label in self._labels.items() if owner == workspace}

    def hold(self, workspace: str, run: str, prompt: Assessment, body_bytes: int) -> None:
        self._held.pop((workspace, run), None)
        if body_bytes <= CAPACITY_BYTES:
            self._held[workspace, run] = prompt, max(LEAST_BYTES, body_bytes)

    def get(self, workspace: str, run: str) -> Assessment | None:
        held = self._held.get((workspace, run))
        return held[0] if held else None

    def keep_only(self, workspaces: Container[str]) -> None:
        """These may still be inspected."""
        for key in [key for key in self._held if key[0] not in workspaces]:
            del self._held[key]
        for key in [key for key in self._labels if key[0] not in workspaces]:
            self._labels[key] = Label(self._labels[key].folder)
