"""With room for only a little, the fitted weights must choose what an agent goes back to."""

import pytest

from hstar.compaction.digest import weights
from hstar.compaction.digest.relevance import Survey
from tests.support.digests import digest_of
from tests.support.histories import as_items, assistant, tool_step, user


def module(name):
    return "\n\n".join(
        f"def {name}_{verb}({name}_record):\n    return {name}_store.{verb}({name}_record, 'as was agreed')"
        for verb in ("load", "save", "drop")
    )


def history():
    """Every file is of one size, and the one under discussion is neither the newest nor the oldest."""
    names = [f"part{letter}{other}" for letter in "abcdef" for other in "uvwxyz"]
    names.insert(12, "tariff")
    reads = [message for name in names for message in tool_step("read", {"path": f"{name}.py"}, module(name))]
    return [
        *reads,
        assistant("The fault is in tariff, where tariff_store gets a stale tariff_record."),
        user("Yes."),
    ]


def quotes_the_file_under_discussion():
    return module("tariff") in digest_of(*history(), keep=3000)


def test_the_file_under_discussion_is_quoted_before_newer_files_and_logs():
    assert quotes_the_file_under_discussion()


def test_that_is_the_doing_of_the_weights(monkeypatch):
    monkeypatch.setattr(weights, "LINES", dict.fromkeys(weights.LINES, 0))
    monkeypatch.setattr(weights, "NAMES", dict.fromkeys(weights.NAMES, 0))
    assert not quotes_the_file_under_discussion()


@pytest.mark.parametrize("kind", ["lines", "names"])
def test_the_weights_were_fitted_for_the_signs_that_there_are(kind):
    signs = getattr(Survey(as_items([user("Fix it."), *history()]), 1), kind)()
    assert set(signs.columns) == {*getattr(weights, kind.upper()), "record"}
