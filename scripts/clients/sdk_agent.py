"""A small agent on the openai SDK. It streams every other turn, and echoes each message as it got it."""

import json
import sys
from itertools import count
from pathlib import Path

from openai import OpenAI

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": PARAMETERS}}]

completions = OpenAI(max_retries=0).chat.completions
task, *later = sys.argv[1:]
messages = [{"role": "system", "content": "You review code."}, {"role": "user", "content": task}]
for turn in count():
    if turn % 2:
        with completions.stream(model="my-model", messages=messages, tools=TOOLS) as stream:
            completion = stream.get_final_completion()
    else:
        completion = completions.create(model="my-model", messages=messages, tools=TOOLS)
    message = completion.choices[0].message
    messages.append(message.model_dump())
    if not message.tool_calls:
        if not later:
            break
        messages.append({"role": "user", "content": later.pop(0)})
    for call in message.tool_calls or ():
        text = Path(json.loads(call.function.arguments)["path"]).read_text()
        messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
