"""Made-up requests for a summary, in the shapes that clients give them."""

from random import Random

TASK = "Work out why the ferry timetable is wrong."
RULE = "Never edit the harbour folder."
QUESTION = "Shall I round the minutes up or down?"
LATEST = "Now check the Sunday sailings."
ASK = "Write a summary of the above for a colleague.\n\n## Aim\n## Done\n## To do"

BRACKETS = {
    "user": "[User]: ",
    "reply": "[Assistant]: ",
    "call": "[Assistant tool call]: ",
    "output": "[Tool result]: ",
}
HEADINGS = {"user": "# USER\n", "reply": "# ASSISTANT\n", "call": "# TOOL CALL\n", "output": "# TOOL\n"}
PLAIN = {"user": "Human: ", "reply": "AI: ", "call": "Function call: ", "output": "Observation: "}
TAGS = {"user": "<user>", "reply": "<assistant>", "call": "<tool_call>", "output": "<tool_result>"}


def table(lines, seed=0):
    rng = Random(seed)
    return "\n".join(f"pier_{rng.randrange(999)} = sail({rng.randrange(9999)})" for _ in range(lines))


def entries(steps=60, lines=30):
    found = [("user", TASK)]
    for step in range(steps):
        found += [("reply", f"On to route {step}."), ("call", f"read(route_{step}.py)")]
        found.append(("output", table(lines, step)))
        if step == steps // 4:
            found += [("reply", QUESTION), ("user", "Down."), ("reply", "I will."), ("user", RULE)]
    return [*found, ("reply", "Weekdays are right."), ("user", LATEST), ("reply", "I am on it.")]


def told(said, labels=BRACKETS):
    return "".join(f"{labels[who]}{text}\n\n" for who, text in said)


def request(said, ask=ASK):
    return f"<log>\n{told(said)}</log>\n\n{ask}"
