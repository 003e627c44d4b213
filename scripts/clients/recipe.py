"""A client's recipe, read from docs/reference/clients.md so that what is tried is what is shown."""

import re
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "clients.md"
SHOWN_URL = "http://127.0.0.1:8484"
MODEL = "my-model"
WINDOW = 65_536

_VERSION = re.compile(r"Tested with (\d+(?:\.\d+)+)")
_FILE = re.compile(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", re.M | re.S)
_COMMAND = re.compile(r"^```sh\n(.*?)\n```", re.M | re.S)


@dataclass(frozen=True)
class Recipe:
    version: str
    files: dict[str, str]
    """By path: in the work folder, or under ~/."""
    command: str


def read_recipe(name: str, url: str = SHOWN_URL) -> Recipe:
    """The section headed `name`, for an hstar at `url`."""
    section = PAGE.read_text().split(f"\n## {name}\n")[1].split("\n## ")[0].replace(SHOWN_URL, url)
    return Recipe(_VERSION.findall(section)[0], dict(_FILE.findall(section)), _COMMAND.findall(section)[0])
