"""The keys under which a run is noted in the store, so that it is found after a restart or by a replica."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from hstar.conversation.trail import MARK_BYTES, Trail, is_telling, mark_of
from hstar.dialects.transcript import Transcript
from hstar.messages.items import Item, Role

_OWN, _ANY = b"r", b"m"


class Waymark(NamedTuple):
    """Where a run stood after some of its replies."""

    said: bytes
    is_telling: bool
    """Every run of the task had no replies once, and many had the same short one."""
    own_key: bytes
    """Holds the run's id and name, for the same persona and task."""
    any_key: bytes
    """Holds the id of the last run that stood there, whatever its preamble."""


def waymarks(workspace: str, transcript: Transcript, trail: Trail) -> Iterator[Waymark]:
    """One for the first turn, and one after each reply."""
    said, seeded = blake2b(digest_size=MARK_BYTES), blake2b(_seed(workspace, trail), digest_size=MARK_BYTES)
    for count, reply in enumerate([None, *_replies(transcript)]):
        if reply:
            said.update(reply.fingerprint)
            seeded.update(reply.fingerprint)
        telling = count > 1 or (reply is not None and is_telling(reply))
        yield Waymark(
            said.digest(), telling, _own_key(workspace, trail, said.digest()), _ANY + seeded.digest()
        )


def keys_now(workspace: str, transcript: Transcript, trail: Trail) -> Iterator[tuple[bytes, bytes]]:
    """The two keys of each waymark that is to be noted now, without working out the others."""
    replies, seed = _replies(transcript), _seed(workspace, trail)
    said = [reply.fingerprint for reply in replies]
    yield _own_key(workspace, trail, trail.said), _ANY + mark_of([seed, *said])
    # A short reply may be one that the client made up and will move, as aider's "Ok" to its files is.
    if len(replies) > 1 and not is_telling(replies[-1]):
        yield _own_key(workspace, trail, mark_of(said[:-1])), _ANY + mark_of([seed, *said[:-1]])


def _own_key(workspace: str, trail: Trail, said: bytes) -> bytes:
    return _OWN + mark_of([workspace.encode(), trail.persona.digest, trail.task.digest, said])


def _seed(workspace: str, trail: Trail) -> bytes:
    return blake2b(workspace.encode() + trail.opening, digest_size=6).hexdigest().encode()


def _replies(transcript: Transcript) -> list[Item]:
    return [item for item in transcript.items[transcript.task_end :] if item.role is Role.ASSISTANT]
