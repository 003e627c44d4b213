from hstar.messages.items import Item, Role
from hstar.messages.memo import PerItem


def test_equal_items_are_worked_out_once_until_the_memory_is_full():
    asked = []
    length = PerItem(lambda item: asked.append(item.text) or len(item.text), capacity=1000)
    assert length.of_each([Item(Role.USER, text) for text in ("a", "bb", "a")]) == [1, 2, 1]
    assert sorted(asked) == ["a", "bb"]
    length.of_each([Item(Role.USER, str(number)) for number in range(10)])
    length(Item(Role.USER, "a"))
    assert asked.count("a") == 2
