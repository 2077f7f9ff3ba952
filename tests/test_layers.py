import ast
import subprocess
import sys
from pathlib import Path

import trams

LAYERS = [
    "core",
    "data",
    "inference",
    "models",
    "learners",
    "deep",
    "evaluation",
    "display",
    "storage",
    "cli",
]
SOURCE = Path(trams.__file__).parent


def test_no_module_imports_a_higher_layer():
    """`summary`, `report` and `save` call upward, and import only when they are called."""
    upward = []
    for rank, layer in enumerate(LAYERS):
        for file in (SOURCE / layer).rglob("*.py"):
            tree = ast.parse(file.read_text("utf-8"))
            for node in ast.walk(tree) if rank < 3 else tree.body:
                parts = (getattr(node, "module", None) or "").split(".")
                if parts[0] == "trams" and set(parts[1:2]) & set(LAYERS[rank + 1 :]):
                    upward.append((file.name, node.module))
    assert upward == []


def loaded_by(code):
    script = f"import sys, trams\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_loads_nothing_heavy():
    assert not loaded_by("import trams.cli.app") & {"numpy", "pandas", "scipy", "sklearn"}


def test_a_plain_fit_loads_no_compiler_plots_or_networks():
    fit = "str(trams.Colr('y ~ x').fit({'x': [1, 2, 3, 4, 5], 'y': [2, 1, 5, 3, 4]}).summary())"
    assert not loaded_by(fit) & {"numba", "matplotlib", "torch"}
