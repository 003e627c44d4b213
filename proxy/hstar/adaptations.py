"""The changes that hstar makes to a request so that a server takes it. Their names are public."""

from enum import StrEnum


class Adaptation(StrEnum):
    SYSTEM_MESSAGES = "system_messages"
    ALTERNATION = "alternation"
    FUNCTION_TOOLS = "function_tools"
    SCHEMAS = "schemas"
    TOKEN_COUNT = "token_count"
    RETOLD_HISTORY = "retold_history"

    @property
    def told(self) -> str:
        return _TOLD[self]


_TOLD = {
    Adaptation.SYSTEM_MESSAGES: "System messages that the chat template would refuse, drop or move were "
    "joined to the message beside them.",
    Adaptation.ALTERNATION: "Messages were joined or bridged, as the chat template needs the user and the "
    "model to take turns.",
    Adaptation.FUNCTION_TOOLS: "Namespace and custom tools were offered as functions, as the server knows "
    "no others.",
    Adaptation.SCHEMAS: "Tool schemas were loosened, as the server refuses some of their constraints.",
    Adaptation.TOKEN_COUNT: "Token counts were estimated, as the server does not give them.",
    Adaptation.RETOLD_HISTORY: "A history that the client sent as one message was shortened to fit the "
    "window.",
}


class Support(StrEnum):
    """What is known of how a server treats one form of request. It is stored in the profile."""

    WHOLE = "whole"
    LACKING = "lacking"
    """So the server said when it was asked. It may be asked again."""
    REFUSED = "refused"
    """It refused a client's request, and then took the same one adapted."""
