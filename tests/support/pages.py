"""hstar's pages, as a reader without a browser sees them."""

import html
import re


def text_of(page):
    body = re.sub(r"<script>.*</script>", "", page.partition("<body>")[2], flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def messages_named(page):
    """What each of a run's buttons would send."""
    return re.findall(r'name="message" value="([^"]+)"', page)


def page_of(agent):
    return f"/hstar/runs/{agent.noted('run')[-1]}"


def act(hstar, agent, action, **form):
    assert hstar.http.post(f"{page_of(agent)}/{action}", data=form).status_code == 303


def numbers_after(words, text):
    """The messages that the page lists after these words, as in `#2–9, #12`."""
    listed = re.search(rf"{words}:? ((?:#\d+(?:–\d+)?(?:, )?)+)", text)
    stretches = re.findall(r"#(\d+)(?:–(\d+))?", listed[1]) if listed else ()
    return {number for first, last in stretches for number in range(int(first), int(last or first) + 1)}


def whole_in(prompt, agent):
    """The numbers of an agent's messages that a forwarded prompt has whole. No two may begin alike."""

    def holds(seen, sent):
        same_kind = seen["role"] == sent["role"] and seen.get("tool_calls") == sent.get("tool_calls")
        return same_kind and (seen["content"] or "").startswith(sent["content"])

    return {at for at, sent in enumerate(agent.messages[1:]) if any(holds(seen, sent) for seen in prompt)}
