"""The parts of a preamble, by name, and their sizes."""

from hstar.dialects.preamble import Preamble

SYSTEM_TEXT = ""
"""The one part that is no tool."""
MOST_PARTS = 300
LONGEST_NAME = 100
"""Clients choose the tools, and must not choose the size of the ledger."""
_THE_REST = "other tools"


def sizes_of(preamble: Preamble) -> dict[str, int]:
    """Estimated tokens, before calibration. A tool in a namespace is named as its stand-in would be."""
    sizes = {SYSTEM_TEXT: Preamble(preamble.system, preamble.messages).size}
    for tool in preamble.tools:
        for each in tool.members or [tool]:
            name = f"{tool.name.rstrip('_')}__{each.name}" if each is not tool else tool.name or tool.kind
            name = name[:LONGEST_NAME] if len(sizes) < MOST_PARTS else _THE_REST
            sizes[name] = sizes.get(name, 0) + Preamble(tools=(each,)).size
    return sizes
