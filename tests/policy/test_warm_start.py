"""Which files are restored, saved and emptied, and where a preamble is cut."""

import pytest

from hstar.policy.warm_start import MAX_FILES, File, Shelf, Steps, chain_of, chain_to, steady_part, steps_for

OWN = chain_of(range(3200))
FORKED = chain_of([*range(1600), *range(1600)])
GB = 1e9


def saved(number, chain=OWN, tokens=3200):
    return File(number, chain_to(chain, tokens), tokens, tokens * 1000)


def shelf_of(*files):
    return Shelf(files=files, token_bytes=1000)


def steps(shelf, hybrid=False, budget=GB, steady=3200):
    return steps_for(shelf, OWN, steady, "now", hybrid=hybrid, budget=budget)


def test_a_plain_model_needs_nothing_without_files_or_while_it_has_the_preamble():
    assert steps(Shelf(), budget=0) == Steps()
    assert steps(shelf_of(saved(0)).having_seen(OWN, "now")) == Steps()


def test_after_a_restart_it_gets_the_file():
    assert steps(shelf_of(saved(0)).having_seen(OWN, "before")) == Steps(restore=saved(0))


def test_part_of_a_file_serves_only_a_plain_model():
    shelf = shelf_of(saved(0, FORKED))
    assert steps(shelf) == Steps((), saved(0, FORKED), (3200,), (3200,))
    assert steps(shelf, hybrid=True).restore is None


def test_a_hybrid_stops_at_the_likely_fork_the_known_one_and_the_end():
    shelf = Shelf().having_seen(FORKED, "before")
    assert steps(shelf, hybrid=True, budget=0, steady=810) == Steps(stops=(800, 1600, 3200))


def test_but_never_inside_what_is_cached_nor_twice_in_nearly_one_place():
    assert steps(Shelf().having_seen(OWN, "now"), hybrid=True, steady=800).stops == (3200,)
    assert steps(Shelf(), hybrid=True, steady=3170).stops == (3168,)


def test_the_least_recently_used_file_makes_room():
    old, newer = (saved(number, chain_of([number] * 3200)) for number in (7, 8))
    assert steps(shelf_of(old, newer), budget=7e6) == Steps((old,), None, (3200,), (3200,))
    assert steps(shelf_of(old, newer).holding(old), budget=7e6).empty == (newer,)


def test_what_cannot_fit_is_not_saved_and_displaces_nothing():
    assert steps(shelf_of(saved(0, chain_of([7] * 800), 800)), budget=2e6) == Steps()


def test_files_are_few_however_small():
    assert steps(shelf_of(*(File(number, "", 1, 1) for number in range(MAX_FILES)))).empty


def test_a_parent_replaces_the_last_one_and_never_a_preamble():
    shelf = shelf_of(saved(0), File(3, "", 5000, 5_000_000))
    assert (shelf.number_for_parent(6000, 1e7), shelf.number_for_parent(7000, 1e7)) == (3, None)


@pytest.mark.parametrize(
    "line",
    [
        "Working directory: /home/a",
        "directory: C:\\a",
        "<cwd>/home/a</cwd>",
        "Today's date: Tue Dec 29 2026",
    ],
)
def test_the_steady_part_ends_at_the_folder_or_the_date(line):
    rules = "Give a directory such as /foo/bar, and keep docs up to date.\n"
    assert len(rules) <= len(steady_part(rules + line)) <= len(rules + "Working ")
