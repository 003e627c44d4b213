"""The dialects that hstar manages, by route."""

from hstar.dialects.base import Dialect
from hstar.dialects.chat.dialect import Chat
from hstar.dialects.messages.dialect import Messages
from hstar.dialects.ollama import Ollama
from hstar.dialects.responses.dialect import Responses

CHAT = Chat()
RESPONSES = Responses()
MESSAGES = Messages()
OLLAMA = Ollama()
DIALECTS: dict[str, Dialect] = {dialect.route: dialect for dialect in (CHAT, RESPONSES, MESSAGES, OLLAMA)}
