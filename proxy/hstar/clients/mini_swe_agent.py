"""mini-swe-agent, which never compacts by itself."""

from hstar.clients.base import Client
from hstar.clients.setup import Launch, Overrides


class MiniSweAgent(Client):
    name = "mini-swe-agent"
    programs = ("mini", "mini-swe-agent")

    def set_up(self, launch: Launch) -> Overrides:
        return Overrides(
            variables={
                "MSWEA_MODEL_NAME": f"openai/{launch.model}",
                "MSWEA_COST_TRACKING": "ignore_errors",  # a local model has no known price
                "MSWEA_CONFIGURED": "true",
            }
        )
