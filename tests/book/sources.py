"""The Python of the library and of the chapters, parsed."""

import ast
import json
import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]


def parsed_sources():
    """Yield each module's and each code cell's name, syntax tree and cell metadata."""
    for path in sorted((ROOT / "helpers").rglob("*.py")):
        yield path.name, ast.parse(path.read_text(encoding="utf-8")), {}
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        for number, cell in enumerate(json.loads(path.read_bytes())["cells"]):
            if cell["cell_type"] == "code":
                python = re.sub(r"(?m)^(\s*)%.*", r"\1pass", "".join(cell["source"]))
                yield f"{path.stem}:{number}", ast.parse(python), cell["metadata"]


@cache
def strings():
    """Each string's place, text and cell metadata. In `FIRST + SECOND`, the second has both."""
    found, named = {}, {}
    for place, tree, metadata in parsed_sources():
        for node in ast.walk(tree):
            match node:
                case ast.Assign([ast.Name(name)], ast.Constant(str())):
                    named[name] = node.value
                case ast.Constant(str(text)):
                    found[node] = place, text, metadata
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.BinOp)):
            parts = [named.get(name) for name in ast.unparse(node).split(" + ")]
            if all(parts):
                home, _, its_metadata = found[parts[-1]]
                found[parts[-1]] = home, "".join(part.value for part in parts), its_metadata
    return list(found.values())
