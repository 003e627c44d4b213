"""What can be set, and where settings are read from."""

from hstar.settings.model import DEFAULT_UPSTREAM, Labels, Model, Price, Settings, Upstream, Workspace
from hstar.settings.tuning import Tuning

__all__ = ["DEFAULT_UPSTREAM", "Labels", "Model", "Price", "Settings", "Tuning", "Upstream", "Workspace"]
