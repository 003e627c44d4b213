"""Every setting. A field's docstring is its help text, and its name gives the flag and the variable."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from platformdirs import user_state_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)

from hstar.settings.keys import Key
from hstar.settings.section import Section, listed, off_for_false
from hstar.settings.tuning import Tuning

DEFAULT_UPSTREAM = "default"


def _base_url(url: str) -> str:
    parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
        raise ValueError("must be a URL such as http://127.0.0.1:8080")
    if "@" in parts.netloc:
        raise ValueError("must not hold credentials; give the key as its own setting")
    return parts.geturl().rstrip("/").removesuffix("/v1")


def _expanded(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("starts with ~ and the name of no user") from None


def _keys(value: Any) -> Any:
    """Commenting a key out leaves nothing under `keys:`, or nothing after its dash."""
    keys = listed([] if value is None else value)
    return [key for key in keys if key is not None] if isinstance(keys, list) else keys


def _empty_for_none(value: Any) -> Any:
    return {} if value is None else value


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Urls = Annotated[
    list[str],
    BeforeValidator(lambda value: listed(value or [])),
    AfterValidator(lambda urls: list(map(_base_url, urls))),
]
Names = Annotated[list[str], BeforeValidator(listed)]
CacheMarkers = Annotated[Literal["off", "5m", "1h"], BeforeValidator(off_for_false)]


class Labels(Section):
    """What a server does not tell about itself. A change starts a new profile."""

    hardware: str = ""
    quantisation: str = ""
    kv_cache: str = ""


class Upstream(Section):
    url: BaseUrl
    more_urls: Urls = []
    """Servers that form a pool with the first."""
    api_key: Key | None = None
    window: PositiveInt | None = None
    labels: Labels = Labels()
    cache_markers: CacheMarkers = "off"
    price_per_hour: NonNegativeFloat | None = None
    local: bool | None = None
    """Whether idle time on it is free. By default, true of loopback and of the three known servers."""

    def members(self, name: str) -> dict[str, "Upstream"]:
        """Each server by itself. In a pool, its address is part of its name."""
        urls = dict.fromkeys([self.url, *self.more_urls])
        alone = {url: self.model_copy(update={"url": url, "more_urls": []}) for url in urls}
        return {name if len(urls) == 1 else f"{name}@{url}": each for url, each in alone.items()}


class Price(Section):
    """Per million tokens. The cache prices default to `input`."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Model(Section):
    upstream: str = DEFAULT_UPSTREAM
    window: PositiveInt | None = None
    price: Price | None = None
    cheaper: str | None = None
    """The model to step down to when this one is rate-limited or overloaded."""
    stronger: str | None = None
    """The model to try after any other server error."""


class Workspace(Section):
    tenant: str = "default"
    keys: Annotated[list[Key], BeforeValidator(_keys)] = []
    """With none, nobody can use the workspace."""
    model: str | None = None
    allowed_models: Names = []
    turn_limits: dict[str, PositiveInt] = {}
    settings: Tuning = Tuning()


class Settings(Tuning):
    upstream: Urls = []
    """The inference server, with or without /v1. Several form a pool. By default, one found on loopback."""
    upstream_api_key: Key | None = None
    """The key to send to it."""
    window: PositiveInt | None = None
    """Its context window, if it does not tell or a smaller one is wanted."""
    labels: Labels = Labels()
    """What it does not tell about itself: hardware, quantisation, kv_cache."""
    cache_markers: CacheMarkers = "off"
    """Mark the system prompt and tools for its cache, with this lifetime."""
    price_per_hour: NonNegativeFloat | None = None
    """What an hour of its time costs."""
    currency: str | None = None
    """The name of the currency that all prices are in, to show beside costs."""
    slot_disk_gb: NonNegativeFloat = 8
    """Gigabytes of saved slots for each model on a llama.cpp with --slot-save-path. 0 saves none."""

    host: str = "127.0.0.1"
    """Address to listen on."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8484
    """Port to listen on."""
    allowed_origins: Names = []
    """Origins of web pages that may call hstar."""
    allowed_hosts: Names = []
    """Host names, besides localhost, by which a keyless hstar on loopback may be called."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe message to log."""

    state_dir: Annotated[Path, AfterValidator(_expanded)] = user_state_path("hstar")
    """Folder for the SQLite store."""
    store_url: SecretStr | None = None
    """A redis:// URL, to share state between replicas instead."""
    plan_days: PositiveFloat = 14
    """Days after which an unused plan expires."""
    ledger_days: PositiveFloat = 90
    """Days after which a ledger row expires."""

    max_body_bytes: PositiveInt = 64 * 1024 * 1024
    """The largest request body, after decompression."""
    max_request_messages: PositiveInt = 50_000
    """The most messages in a request."""
    upstream_timeout: PositiveFloat = 1800
    """Seconds of silence from an upstream before giving up."""
    frozen_after: PositiveFloat = 20
    """Seconds without any sign of life after which requests leave a server of a pool."""
    ping_interval: NonNegativeFloat = 30
    """Seconds of silence between keep-alive comments in a stream. 0 sends none."""
    drain_seconds: NonNegativeInt = 60
    """Seconds that requests in flight get to finish at shutdown."""
    retries: NonNegativeInt = 3
    """Retries after a rate limit or overload, before stepping down."""
    retry_backoff: NonNegativeFloat = 0.5
    """Seconds before the first retry. Each later one waits twice as long."""

    default_model: str | None = None
    """The model for requests that name none."""
    allowed_models: Names = []
    """The only models that may be used."""
    upstreams: dict[str, Upstream] = {}
    """More servers, by name."""
    models: dict[str, Model] = {}
    """Each model's upstream, price and fallbacks."""
    aliases: dict[str, str] = {}
    """The model that answers for each name or pattern that clients ask for."""
    workspaces: dict[str, Annotated[Workspace, BeforeValidator(_empty_for_none)]] = {}
    """Workspaces by name. Once there are any, every route but the health checks needs a key."""
    metrics_key: Key | None = None
    """With workspaces: the only key that opens /metrics. It opens nothing else."""

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        if self.upstream and DEFAULT_UPSTREAM in self.upstreams:
            raise ValueError(f"give either upstream or upstreams.{DEFAULT_UPSTREAM}, not both")
        if self.upstreams and not self.upstream:
            for name in ("upstream_api_key", "window", "labels", "cache_markers", "price_per_hour"):
                if getattr(self, name) != Settings.model_fields[name].get_default(call_default_factory=True):
                    own = name.removeprefix("upstream_")
                    raise ValueError(f"{name} describes upstream, which is not set; use upstreams.NAME.{own}")
        for name, model in self.models.items():
            if model.upstream not in (DEFAULT_UPSTREAM, *self.upstreams):
                raise ValueError(f"models.{name}.upstream: there is no upstream named {model.upstream!r}")
        keys = [key for workspace in self.workspaces.values() for key in set(workspace.keys)]
        if len(set(keys)) < len(keys):
            raise ValueError("workspaces: two workspaces have the same key")
        for name, workspace in self.workspaces.items():
            try:
                self.tuning_for(workspace)
            except ValueError:
                raise ValueError(f"workspaces.{name}.settings: keep must be less than threshold") from None
        return self

    def tuning_for(self, workspace: Workspace) -> Tuning:
        own = {name: getattr(workspace.settings, name) for name in workspace.settings.model_fields_set}
        inherited = {name: getattr(self, name) for name in Tuning.model_fields}
        limits = self.turn_limits | workspace.settings.turn_limits | workspace.turn_limits
        return Tuning(**inherited | own | {"turn_limits": limits})

    def model_for(self, name: str) -> str:
        """An exact alias comes first, then a name in `models`, then the first pattern that matches."""
        if name in self.aliases or name in self.models or not name:
            return self.aliases.get(name, name)
        return next((model for pattern, model in self.aliases.items() if fnmatchcase(name, pattern)), name)

    @property
    def admitting_keys(self) -> dict[str, str]:
        """Each key that hstar accepts, and the setting that holds it."""
        places = {f"workspaces.{name}.keys": each.keys for name, each in self.workspaces.items()}
        places["metrics_key"] = [self.metrics_key] if self.metrics_key else []
        return {key.get_secret_value(): place for place, keys in places.items() for key in keys}

    @property
    def pools(self) -> dict[str, dict[str, Upstream]]:
        """The servers of each upstream."""
        default = {DEFAULT_UPSTREAM: self.upstream_at(*self.upstream)} if self.upstream else {}
        return {name: upstream.members(name) for name, upstream in (self.upstreams | default).items()}

    def upstream_at(self, url: str, *more_urls: str) -> Upstream:
        """The default upstream, as the top-level settings describe it."""
        return Upstream(
            url=url,
            more_urls=list(more_urls),
            api_key=self.upstream_api_key,
            window=self.window,
            labels=self.labels,
            cache_markers=self.cache_markers,
            price_per_hour=self.price_per_hour,
        )
