"""Chooses the store that the settings name."""

from importlib.util import find_spec

from hstar.settings import Settings
from hstar.store.base import Retention, Store, StoreError
from hstar.store.sqlite import SqliteStore

DATABASE_NAME = "hstar.db"
REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


def open_store(settings: Settings) -> Store:
    """Touches neither disk nor network. Raises StoreError only for a `store_url` that can never work."""
    retention = Retention(settings.plan_days, settings.ledger_days)
    url = settings.store_url.get_secret_value().strip() if settings.store_url else ""
    if not url:
        return SqliteStore(settings.state_dir / DATABASE_NAME, retention)
    if not url.startswith(REDIS_SCHEMES):
        raise StoreError(
            f"store_url must begin with one of {', '.join(REDIS_SCHEMES)}. Leave it out for SQLite."
        )
    if find_spec("redis") is None:
        raise StoreError("store_url needs the redis package: install hstar with its [redis] extra.")
    from hstar.store.redis import RedisStore

    return RedisStore(url, retention)
