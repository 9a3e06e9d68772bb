"""The notebook, whose cells check their own answers, at a small size."""

import json

import numpy as np
import pytest
from support import ROOT


@pytest.mark.parametrize("centre", [0, 1000])
def test_the_tour_is_right_wherever_its_data_lies(capsys, centre):
    cells = json.loads((ROOT / "docs/tour.ipynb").read_text())["cells"]
    settings, *sources = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert settings.startswith("SIZE = ")
    found = {"SIZE": 200, "CENTRE": centre}
    for source in sources:
        exec(source, found)
    assert "triangles" in capsys.readouterr().out

    for name in "points", "inputs", "x", "data":
        assert abs(found[name].mean(dtype="float64") - centre) < 1
    points, queries = found["points"].astype("float64"), found["queries"][:20, None]
    np.testing.assert_allclose(found["distances"][:20], np.linalg.norm(points - queries, axis=2), atol=1e-3)
    np.testing.assert_allclose(found["covariance"], np.cov(found["data"].T), atol=1e-6)
