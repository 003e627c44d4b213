"""The branch of a Claude Code transcript that was still in use at its end.

Each record names its parent, and a rewind starts a new branch from an earlier record. But not every fork
is a rewind: a reply is written a block at a time, and each result hangs from its own call, so parallel
calls leave twigs that the model did see. Where a link is broken, the order of the file stands in for it.
"""

from hstar.dialects.shapes import dig, objects
from hstar.jsonio import Json

_SPOKEN = ("user", "assistant")


def live_records(records: list[Json]) -> list[Json]:
    """In the order in which they were written. A record with no id has no place in the tree, and stays."""
    nodes = {uuid: record for record in records if (uuid := dig(record, str, "uuid"))}
    if not any(dig(node, str, "parentUuid") in nodes for node in nodes.values()):
        return records
    branch = _last_branch(list(nodes.values()))
    replies = {dig(nodes[uuid], str, "message", "id") for uuid in branch} - {None}
    twigs = set()
    for uuid, node in nodes.items():
        if uuid in branch or _is_prompt(node):
            continue
        parent = dig(node, str, "parentUuid") or ""
        if node.get("type") == "assistant":
            stays = dig(node, str, "message", "id") in replies
        elif _is_result(node):
            stays = parent in twigs or parent in branch or parent not in nodes
        else:
            stays = parent in twigs or (parent in branch and _is_result(nodes[parent]))
        if stays:
            twigs.add(uuid)
    left = nodes.keys() - branch - twigs
    return [
        record
        for record in records
        if dig(record, str, "uuid") not in left or record.get("type") not in (*_SPOKEN, "attachment")
    ]


def _last_branch(nodes: list[Json]) -> set[str]:
    """The ids of the last message, of its ancestors, and of whatever was written after it."""
    positions: dict[str | None, int] = {node["uuid"]: at for at, node in enumerate(nodes)}
    at = earliest = max((at for at, node in enumerate(nodes) if node.get("type") in _SPOKEN), default=0)
    branch = {node["uuid"] for node in nodes[at:]}
    while at >= 0:
        node, earliest = nodes[at], min(earliest, at)
        branch.add(node["uuid"])
        # A compaction starts a new tree, but hstar replays the history as if it had gone on.
        parent = dig(node, str, "parentUuid") or dig(node, str, "logicalParentUuid")
        if not parent and _is_prompt(node) and node.get("sessionId") == nodes[at - 1].get("sessionId"):
            break  # the first prompt, or one that was typed in its place
        at = positions[parent] if parent in positions and parent not in branch else earliest - 1
    return branch


def _is_result(record: Json) -> bool:
    return any(block.get("type") == "tool_result" for block in objects(record, "message", "content"))


def _is_prompt(record: Json) -> bool:
    added = record.get("isMeta") or record.get("isCompactSummary")
    return record.get("type") == "user" and not (added or _is_result(record))
