"""What a change of settings means for an hstar that is running."""

from hstar.settings import Settings, Tuning
from hstar.settings.sources import SettingsError

KEYLESS = "default"
NEED_A_RESTART = ("host", "port", "state_dir", "store_url", "plan_days", "ledger_days", "drain_seconds")


def changed(old: Settings, new: Settings) -> list[str]:
    return [name for name in Settings.model_fields if getattr(old, name) != getattr(new, name)]


def as_far_as_possible(old: Settings, new: Settings) -> Settings:
    """Raises SettingsError. Only a restart lets in everyone, so the last workspaces stay, without keys."""
    kept = {name: getattr(old, name) for name in NEED_A_RESTART}
    if old.workspaces and not new.workspaces:
        if "workspaces" not in new.model_fields_set:  # as when the file is caught half written
            raise SettingsError(
                "It would leave no keys, and let anyone in. That takes a restart. "
                "To revoke every key, keep the line `workspaces:`."
            )
        kept["workspaces"] = {
            name: each.model_copy(update={"keys": []}) for name, each in old.workspaces.items()
        }
    return new.model_copy(update=kept)


def tunings_of(settings: Settings) -> dict[str, Tuning]:
    """By workspace."""
    tunings = {name: settings.tuning_for(workspace) for name, workspace in settings.workspaces.items()}
    return tunings or {KEYLESS: settings}


def tuned_alike(old: Settings, new: Settings) -> set[str]:
    """The workspaces whose conversations in memory, read under the old settings, can go on being used."""
    before, after = tunings_of(old), tunings_of(new)
    return {
        workspace
        for workspace in before.keys() & after.keys()
        if all(
            getattr(before[workspace], name) == getattr(after[workspace], name)
            for name in Tuning.model_fields
        )
    }


def locked_out(old: Settings, new: Settings) -> set[str]:
    """The workspaces that somebody who could use before cannot now."""
    if not old.workspaces:
        return {KEYLESS} if new.workspaces else set()
    keys = {name: set(workspace.keys) for name, workspace in new.workspaces.items()}
    return {name for name, workspace in old.workspaces.items() if set(workspace.keys) - keys.get(name, set())}
