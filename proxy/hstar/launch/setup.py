"""Setting any program up to use hstar. A client that hstar knows adds what it needs."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from hstar.clients.base import Client
from hstar.clients.setup import KEY_VARIABLE, NO_KEY, Launch, Overrides


@dataclass(frozen=True)
class LocalFiles:
    temporary: Path

    def project_folders(self) -> list[str]:
        here = Path.cwd()
        repository = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
        return [str(here), str(repository)]

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes() if Path(path).exists() else b""

    def write(self, name: str, text: str) -> str:
        (path := self.temporary / name).write_text(text)
        return str(path)


def set_up(client: Client | None, launch: Launch) -> Overrides:
    urls = {"OPENAI_BASE_URL": launch.v1, "OPENAI_API_BASE": launch.v1, "ANTHROPIC_BASE_URL": launch.url}
    for name in ("no_proxy", "NO_PROXY"):  # most clients would send even loopback to a web proxy
        exempt = launch.environ.get(name) or launch.environ.get(name.swapcase())
        urls[name] = (
            exempt if exempt == "*" else ",".join(filter(None, (exempt, urlsplit(launch.url).hostname)))
        )
    if client:
        own = client.set_up(launch)
        return Overrides(own.flags, {**urls, KEY_VARIABLE: launch.key, **own.variables})
    theirs = launch.environ if launch.key == NO_KEY else {}
    keys = {name: theirs.get(name) or launch.key for name in (KEY_VARIABLE, "ANTHROPIC_API_KEY")}
    return Overrides(variables=urls | keys)
