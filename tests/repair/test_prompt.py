from hstar.repair.failure import Failure, Layer, repair_prompt

FAILURE = Failure(Layer.SHAPE, "$: 'año' is a required property")


def test_the_prompt_is_the_schema_the_output_the_error_and_one_instruction():
    *sections, instruction = repair_prompt('{"a": 1}', FAILURE, {"required": ["año"]}).split("\n\n")
    assert sections == [
        'JSON Schema:\n{"required": ["año"]}',
        'Output:\n{"a": 1}',
        "Error (shape):\n$: 'año' is a required property",
    ]
    assert "JSON that fits the schema" in instruction


def test_without_a_schema_it_asks_for_an_object():
    prompt = repair_prompt("[]", FAILURE, None)
    assert "one JSON object" in prompt
    assert "schema" not in prompt.lower()
