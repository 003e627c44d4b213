"""What a change of settings means for an hstar that is running."""

from hstar.settings import Settings, Tuning

KEYLESS = "default"
NEED_A_RESTART = ("host", "port", "state_dir", "store_url", "plan_days", "ledger_days", "drain_seconds")


def changed(old: Settings, new: Settings) -> list[str]:
    return [name for name in Settings.model_fields if getattr(old, name) != getattr(new, name)]


def as_far_as_possible(old: Settings, new: Settings) -> Settings:
    return new.model_copy(update={name: getattr(old, name) for name in NEED_A_RESTART})


def tunings_of(settings: Settings) -> dict[str, Tuning]:
    """By workspace."""
    tunings = {name: settings.tuning_for(workspace) for name, workspace in settings.workspaces.items()}
    return tunings or {KEYLESS: settings}


def same_tunings(old: Settings, new: Settings) -> bool:
    """Whether the conversations in memory, which were read under the old ones, can go on being used."""
    before, after = tunings_of(old), tunings_of(new)
    return before.keys() <= after.keys() and all(
        getattr(before[workspace], name) == getattr(after[workspace], name)
        for workspace in before
        for name in Tuning.model_fields
    )


def locked_out(old: Settings, new: Settings) -> set[str]:
    """The workspaces that somebody who could use before cannot now."""
    if not old.workspaces:
        return {KEYLESS} if new.workspaces else set()
    keys = {name: set(workspace.keys) for name, workspace in new.workspaces.items()}
    return {name for name, workspace in old.workspaces.items() if set(workspace.keys) - keys.get(name, set())}
