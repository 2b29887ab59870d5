"""One module owns each state machine."""

import ast
from pathlib import Path

from fracspawner import service


def test_one_module_assigns_each_kind_of_state():
    assigners = {
        (ast.unparse(node.value), path.name)
        for path in Path(service.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if node.attr == "state"
    }
    assert assigners == {
        ("lease", "lifecycle.py"),
        ("server", "lifecycle.py"),
        ("card", "inventory.py"),
    }
