"""One module owns the states of a lease."""

import ast
from pathlib import Path

from fracspawner import service


def test_only_the_lifecycle_assigns_a_leases_state():
    assigners = {
        path.name
        for path in Path(service.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if node.attr == "state" and ast.unparse(node.value) != "card"
    }
    assert assigners == {"lifecycle.py"}
