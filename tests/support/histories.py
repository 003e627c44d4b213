"""Seeded chat histories with the shapes that real clients send, and some that they should not."""

import json
import random

from hstar.dialects.chat.family import read_message

STYLES = ("tools", "text", "chat")
OPENINGS = ("task", "acknowledged", "greeted", "demonstration", "assistant first", "no user")

_WORDS = ("the", "cache", "request", "parser", "value", "should", "return", "when", "window", "token", "test")
_HAN = "上下文压缩模型缓存请求历史消息工具调用结果文件错误测试配置窗口"
_IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def history(seed, steps=40, *, style=None, opening=None, odd=True, scale=1):
    """Chat messages with no leading system message, ending where the model is to answer.

    The same seed with more steps gives the same conversation, further on. With `odd`, there are
    reused ids, unanswered calls, images, later system messages and assistants that speak twice.
    `scale` multiplies the length of tool output.
    """
    writer = _Writer(seed, odd, scale)
    chosen_style, chosen_opening = writer.rng.choice(STYLES), writer.rng.choice(OPENINGS)
    style, opening = style or chosen_style, opening or (chosen_opening if odd else "task")
    messages = writer.opening(opening)
    step = {"tools": writer.tool_step, "text": writer.text_step, "chat": writer.chat_step}[style]
    for _ in range(steps):
        if opening == "no user":
            messages += writer.tool_step()
        else:
            messages += writer.chat_step() if writer.rng.random() < 0.08 else step()
    return messages


def as_items(messages):
    return [read_message(message, "messages") for message in messages]


def turns(messages):
    """The lengths at which a client would send the history to get the next reply."""
    roles = [message["role"] for message in messages] + ["assistant"]
    return [n for n in range(1, len(roles)) if roles[n] == "assistant" and roles[n - 1] != "assistant"]


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def tool_step(name, arguments, result, *, text="", call_id="call_1"):
    """An assistant message with one call, and its result."""
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        assistant(text) | {"tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


class _Writer:
    def __init__(self, seed, odd, scale):
        self.rng = random.Random(seed)
        self.odd = odd
        self.scale = scale
        self.chinese = self.rng.random() < 0.2
        self.calls = 0

    def oddly(self, chance):
        return self.odd and self.rng.random() < chance

    def prose(self, sentences):
        if self.chinese:
            return "".join("".join(self.rng.choices(_HAN, k=18)) + "。" for _ in range(sentences))
        return " ".join(" ".join(self.rng.choices(_WORDS, k=11)).capitalize() + "." for _ in range(sentences))

    def symbol(self):
        return "_".join(self.rng.choices(_WORDS, k=2)) + f"_{self.rng.randrange(300)}"

    def path(self):
        return f"src/{self.rng.choice(_WORDS)}/module_{self.rng.randrange(3)}.py"

    def code(self, lines):
        return "\n".join(f"    {self.symbol()} = {self.symbol()}({self.symbol()})" for _ in range(lines))

    def output(self):
        lines = self.rng.choice((0, 1, 3, 8, 20, 20, 60, 150)) * self.scale
        shape = self.rng.random()
        if shape < 0.15:
            return json.dumps({self.symbol(): self.prose(1) for _ in range(lines)}, ensure_ascii=False)
        if shape < 0.3:
            return "ok\r\n" * lines + f"ValueError: {self.symbol()} is not set"
        return self.code(lines)

    def opening(self, kind):
        task = user(f"Task {self.symbol()}: {self.prose(4)}")
        return {
            "task": [task],
            "acknowledged": [user("Today is Monday. The folder is /app."), assistant("Got it."), task],
            "greeted": [user("Hi"), assistant("Hello! What do you need?"), task],
            "demonstration": [user(f"Here is a demonstration.\n{self.code(10)}"), task],
            "assistant first": [assistant("Welcome to the help desk."), task],
            "no user": [],
        }[kind]

    def said(self, sentences):
        message = assistant(self.prose(sentences))
        if self.rng.random() < 0.3:
            message["reasoning_content"] = self.prose(self.rng.choice((1, 5, 25)))
        return message

    def call(self):
        self.calls += 1
        call_id = "call_0" if self.oddly(0.2) else f"call_{self.calls:04}"
        name, arguments = self.rng.choice(
            [
                ("read", {"path": self.path()}),
                ("bash", {"command": f"grep -rn {self.symbol()} src", "timeout": 30}),
                ("bash", {"command": "pytest -x"}),
                ("edit", {"path": self.path(), "old_text": self.code(3), "new_text": self.code(5)}),
                ("write", {"path": self.path(), "content": self.code(40), "modes": ["text"]}),
            ]
        )
        return tool_step(name, arguments, self.output(), call_id=call_id)

    def tool_step(self):
        pairs = [self.call() for _ in range(self.rng.choice((1, 1, 1, 2, 4)))]
        asking = self.said(self.rng.randrange(3)) | {
            "tool_calls": [pair[0]["tool_calls"][0] for pair in pairs]
        }
        results = [pair[1] for pair in pairs]
        if len(results) > 1 and self.oddly(0.1):
            results.pop()
        before = [self.said(2)] if self.oddly(0.1) else []
        after = [{"role": "system", "content": self.prose(1)}] if self.oddly(0.04) else []
        return [*before, asking, *results, *after]

    def text_step(self):
        command = self.rng.choice(
            [f"cat {self.path()}", "pytest -x", f"cat <<EOF > {self.path()}\n{self.code(15)}\nEOF"]
        )
        said = self.said(2)
        said["content"] += f"\n\n```bash\n{command}\n```"
        return [said, user(f"<returncode>0</returncode>\n<output>\n{self.output()}\n</output>")]

    def chat_step(self):
        request = f"Request {self.symbol()}: {self.prose(self.rng.choice((1, 1, 3, 12)))}"
        content = [{"type": "text", "text": request}, _IMAGE] if self.oddly(0.1) else request
        return [self.said(self.rng.choice((2, 6, 30))), user(content)]
