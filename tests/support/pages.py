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
