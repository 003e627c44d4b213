import time

import pytest

from hstar.messages.actions import text_at
from hstar.messages.changes import changes_made
from tests.support.histories import as_items, tool_step


def changed(command):
    items = as_items(tool_step("bash", {"command": command}, ""))
    actions = [change.action for change in changes_made(items, 0)]
    assert all(text_at(items[0].parts, each.path_at) == each.path for each in actions)
    return [each.path for each in actions]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sed -i 's/a;b/c > d.e/' a.py b.py && pytest tests/test_a.py", ["a.py", "b.py"]),
        ("sed -i '' -e s/a/b/ \\\n  Makefile", ["Makefile"]),
        ("perl -pi -e 's/a/b/' a.pl", ["a.pl"]),
        ("sed -n 's/a/b/p' a.py", []),
        (
            "mkdir -p x && ./gen >x/a.json 2>&1; echo 1 | sudo tee -a 'my notes.txt'",
            ["x/a.json", "my notes.txt"],
        ),
        ("pytest > /dev/null 2>errors.log < in.txt # > a.py", []),
        ("echo 'a > b.py' > $OUT", []),
        ("cat > a.py <<EOF\nif a > b.c: rm x\nEOF\ncat <<EOF >> b.py\nit's\nEOF", ["a.py", "b.py"]),
        ("cp a.py b.py; mv c.py d.py; rm -f e.py", ["b.py", "c.py", "d.py", "e.py"]),
        ("git checkout main && git checkout HEAD -- a.py", ["a.py"]),
        ("cat > fix.patch <<EOF\n--- a/a.py\n+++ b/a.py\n-x\n+y\nEOF", ["fix.patch"]),
        ("git apply <<EOF\n--- a/a.py\n+++ b/a.py\n-x\n+y\nEOF", ["a.py"]),
        ("python - <<EOF\np = Path('a.py')\np.write_text(open('b.py').read())\nEOF", ["a.py"]),
        ("python -c \"open('a.py', 'w').write('')\"", ["a.py"]),
        (["bash", "-lc", 'ls\nsed -i "s/a/b/" "a.py"'], ["a.py"]),
        (["sed", "-i", "s/a/b/", "a.py"], ["a.py"]),
    ],
)
def test_the_files_that_a_command_changes(command, files):
    assert changed(command) == files


@pytest.mark.parametrize(
    "unit", ['"', "'", '\\"', "<<a ", "<<a\n", "do ", "sed -i s/", "-\n", "python a", " ", "\\ "]
)
def test_a_looping_command_is_read_quickly(unit):
    start = time.process_time()
    changed("patch " + unit * 50_000)
    assert time.process_time() - start < 2
