import json

import pytest
from pydantic import ValidationError

from hstar.repair.checks import Expectation, check
from hstar.repair.failure import Failure, Layer
from hstar.repair.rules import Rule

REPLY = json.dumps(
    {"title": " ", "done": True, "score": 0, "tags": [], "items": [{"name": "ab"}, {"name": None}, {}]}
)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Rule(field="title", not_blank=True), "$.title: must not be blank"),
        (Rule(field="tags", not_blank=True), "$.tags: must not be blank"),
        (Rule(field="*", not_blank=True), "$.title: must not be blank"),
        (Rule(field="items.*.name", not_blank=True), "$.items[1].name: must not be blank"),
        (Rule(field="items.*.name", required=True), "$.items[2].name: is required"),
        (Rule(field="author.name", required=True), "$.author.name: is required"),
        (Rule(field="done", one_of=[1, "yes"]), '$.done: true is not one of 1, "yes"'),
        (Rule(field="items.0.name", pattern="^b"), '$.items[0].name: "ab" does not match ^b'),
        (Rule(field="score", minimum=1), "$.score: 0 is less than the minimum of 1"),
        (Rule(field="score", maximum=-0.5), "$.score: 0 is greater than the maximum of -0.5"),
        (Rule(field="items", max_length=2), "$.items: its length of 3 is greater than the maximum of 2"),
        (Rule(field="title", min_length=2), "$.title: its length of 1 is less than the minimum of 2"),
        (Rule(field="title", not_blank=True, schema_name="report"), "$.title: must not be blank"),
    ],
)
def test_a_broken_rule_is_a_failure_of_meaning(rule, message):
    assert check(REPLY, Expectation(None, "report", [rule])) == Failure(Layer.MEANING, message)


@pytest.mark.parametrize(
    "rule",
    [
        Rule(field="score", not_blank=True, minimum=0, maximum=0, one_of=[0]),
        Rule(field="absent", not_blank=True),
        Rule(field="tags.*.name", required=True),
        Rule(field="title", not_blank=True, schema_name="another"),
    ],
)
def test_a_rule_that_is_met_or_does_not_apply_passes(rule):
    assert check(REPLY, Expectation(None, "report", [rule])) is None


def test_the_schema_is_checked_first():
    expectation = Expectation({"required": ["id"]}, rules=[Rule(field="title", not_blank=True)])
    assert check(REPLY, expectation).layer is Layer.SHAPE


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"field": "a"}, "needs a condition"),
        ({"field": "a..b", "required": True}, "should match pattern"),
        ({"field": "a", "notblank": True}, "Extra inputs"),
        ({"field": "a", "pattern": "(?=a)"}, "look-around"),
        ({"field": "a", "minimum": 2, "maximum": 1}, "is above the upper bound"),
    ],
)
def test_a_mistaken_rule_is_refused(settings, reason):
    with pytest.raises(ValidationError, match=reason):
        Rule(**settings)
