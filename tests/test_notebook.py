"""The notebook, whose cells check their own answers, at a small size."""

import json

from support import ROOT


def test_the_tour_runs(capsys):
    cells = json.loads((ROOT / "docs/tour.ipynb").read_text())["cells"]
    size, *sources = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert size.startswith("SIZE = ")
    variables = {"SIZE": 200}
    for source in sources:
        exec(source, variables)
    assert "triangles" in capsys.readouterr().out
