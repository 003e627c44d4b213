"""llama-server's slots: having one read some tokens, and saving and restoring what it holds."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from http import HTTPStatus
from os.path import commonprefix
from pathlib import Path
from random import sample

import orjson

from hstar.dialects.shapes import dig, string
from hstar.jsonio import Json
from hstar.upstream.probe import LOAD_TIMEOUT_S, Probe

HEADER_BYTES = 64 * 1024
"""The keys that describe a model's layers stand before its vocabulary."""
_CANNOT_GO_BACK = re.compile(rb"\.(?:ssm|shortconv|wkv|kda)\.|\.attention\.sliding_window")


class Declined(Exception):
    """The server would not do it, or someone else needs the server."""


@dataclass(frozen=True, slots=True)
class Reading:
    slot: int
    cached: int


@dataclass(frozen=True)
class Slots:
    """Every method may raise Unreachable or Declined."""

    probe: Probe
    model: str
    """A hash of the weights' identity. The server would restore a file made with others of the same shape."""
    boot: str
    hybrid: bool | None
    """None if the model's file cannot be read from here. A sliding window counts as hybrid."""
    can_save: bool

    @classmethod
    async def at(cls, probe: Probe) -> "Slots":
        props, cards = await probe.get("/props"), await probe.model_cards()
        hybrid, changed = await asyncio.to_thread(_look_at, path := string(props, "model_path"))
        shape = [dig(card, int, "meta", key) for card in cards for key in ("n_params", "size")]
        adapters = (await probe.ask("/lora-adapters")).body.hex()
        # An unknown action is a 501 if saving is off.
        can_save = (await probe.ask("/slots/0?action=nothing", post={})).status == HTTPStatus.BAD_REQUEST
        # The marker is drawn at random when the server starts.
        boot = _hash(string(props, "media_marker"))
        return cls(probe, _hash(path, changed, shape, adapters), boot, hybrid, can_save)

    async def preamble(self, chat: Json) -> str:
        """All that the template puts before the text of the first message."""
        bodies = (chat | {"messages": [*chat["messages"], {"role": "user", "content": c}]} for c in "AB")
        prompts = [string(await self._post("/apply-template", body), "prompt") for body in bodies]
        return commonprefix(prompts)  # noqa: RUF071

    async def tokens(self, text: str) -> list[int]:
        """Without the last, which may merge with what follows."""
        answer = await self._post("/tokenize", {"content": text, "add_special": True})
        return (dig(answer, list, "tokens") or [])[:-1]

    async def take(self) -> int:
        """A slot that may be overwritten. The server picks it, and first moves what it holds to RAM."""
        return (await self._read(_noise(), -1)).slot

    async def read_nearly(self, tokens: list[int]) -> Reading:
        """With another ending, since a prompt that a slot holds exactly aborts a hybrid model's server."""
        return await self._read([*tokens[:-1], *_noise()], -1)

    async def read_exactly(self, tokens: list[int], after: Reading) -> Reading:
        """Safe only in the slot that has just read them nearly."""
        return await self._read(tokens, after.slot)

    async def save(self, slot: int, number: int) -> tuple[int, int]:
        """The tokens and the bytes written. A slot that the server has cleared meanwhile gives no tokens."""
        answer = await self._post(f"/slots/{slot}?action=save", self._file(number))
        return dig(answer, int, "n_saved") or 0, dig(answer, int, "n_written") or 0

    async def restore(self, slot: int, number: int) -> int:
        """The tokens restored: none if the file is missing or of another kind."""
        with suppress(Declined):
            answer = await self._post(f"/slots/{slot}?action=restore", self._file(number))
            return dig(answer, int, "n_restored") or 0
        return 0

    async def empty(self, slot: int, number: int) -> None:
        """The nearest thing to deleting a file. It empties the slot too."""
        await self._post(f"/slots/{slot}?action=erase", {})
        await self.save(slot, number)

    def _file(self, number: int) -> Json:
        return {"filename": f"hstar-{self.model}-{number}.bin"}

    async def _read(self, tokens: list[int], slot: int) -> Reading:
        # A token that ends in the middle of a character gives a 500, so the grammar rules those out.
        body = {"prompt": tokens, "id_slot": slot, "n_predict": 1, "grammar": 'root ::= "."'}
        answer = await self._post("/completion", body | {"response_fields": ["id_slot", "timings"]})
        if (used := dig(answer, int, "id_slot")) is None:
            raise Declined
        return Reading(used, dig(answer, int, "timings", "cache_n") or 0)

    async def _post(self, path: str, body: Json) -> Json:
        page = await self.probe.ask(path, post=body, patience_s=LOAD_TIMEOUT_S)
        if not page.ok:
            raise Declined
        return page.json


async def states(probe: Probe) -> list[Json]:
    """Each slot's. A router, and a server with --no-slots, decline."""
    with suppress(ValueError):
        listed = orjson.loads((await probe.ask("/slots")).body)
        if isinstance(listed, list) and listed and all(dig(each, int, "id") is not None for each in listed):
            return listed
    raise Declined


def _noise() -> list[int]:
    """Short enough that the checkpoint, four tokens before a prompt's end, lies before it."""
    return sample(range(1000, 9000), 3)


def _look_at(name: str) -> tuple[bool | None, int]:
    """Whether the model is hybrid, which the server does not tell, and when its file was changed."""
    path = Path(name)
    with suppress(OSError, ValueError):
        if path.is_absolute() and path.is_file():
            with path.open("rb") as file:
                header = file.read(HEADER_BYTES)
            if header.startswith(b"GGUF"):
                return bool(_CANNOT_GO_BACK.search(header)), int(path.stat().st_mtime)
    return None, 0


def _hash(*facts: object) -> str:
    return blake2b(orjson.dumps(facts), digest_size=6).hexdigest()
