"""The programs in examples/. Searches are held to scikit-learn in float64, also far from the origin."""

import runpy
import sys

import numpy as np
import pytest
from support import ROOT, run_python

cluster, neighbors = pytest.importorskip("sklearn.cluster"), pytest.importorskip("sklearn.neighbors")
SEARCH, KMEANS = (
    runpy.run_path(str(ROOT / f"examples/{name}.py")) for name in ("nearest_sentences", "kmeans")
)


def assert_nearest(queries, points, k):
    distances, indices = SEARCH["nearest"](queries, points, k)
    tree = neighbors.KDTree(points.astype("float64"))
    expected, _ = tree.query(queries.astype("float64"), k)
    # By distance, since two neighbours may be closer to a tie than float32 can tell.
    true = np.linalg.norm(queries[:, None].astype("float64") - points[indices], axis=-1)
    np.testing.assert_allclose(true, expected, 1e-5, 1e-6)
    np.testing.assert_allclose(distances, expected, 1e-5, 1e-6)


def test_nearest_points_far_from_the_origin():
    points = np.random.default_rng(0).standard_normal((3000, 24), "float32") + np.float32(10_000)
    assert_nearest(points[:200], points, 10)


def test_nearest_sentences(monkeypatch, capsys):
    pytest.importorskip("sentence_transformers")
    sentences, query = SEARCH["library_sentences"](), "How do I put a list in random order?"
    try:
        embeddings = SEARCH["embed"]([query, *sentences])
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    for offset in 0, 100:
        assert_nearest(embeddings[:100] + np.float32(offset), embeddings[1:] + np.float32(offset), 10)

    monkeypatch.setitem(SEARCH["main"].__globals__, "embed", lambda _: embeddings)
    monkeypatch.setattr(sys, "argv", ["nearest_sentences.py", query])
    SEARCH["main"]()
    assert "Shuffle list" in capsys.readouterr().out


@pytest.mark.parametrize("offset", [0, 10_000])
def test_kmeans(offset):
    random = np.random.default_rng(0)
    points = (random.standard_normal((20, 16))[random.integers(20, size=4000)] * 2 + offset).astype("float32")
    points += random.standard_normal(points.shape, "float32")
    centres, labels = KMEANS["kmeans"](points, points[:12])
    theirs = cluster.KMeans(12, init=points[:12], n_init=1, tol=0).fit(points.astype("float64"))
    np.testing.assert_array_equal(labels, theirs.labels_)
    np.testing.assert_allclose(centres, theirs.cluster_centers_, 2e-7, 1e-5)


def test_kmeans_of_digits(capsys):
    KMEANS["main"]()
    assert capsys.readouterr().out.startswith("1797 of 1797 ")


def test_quantized_gpt2():
    pytest.importorskip("safetensors")
    try:
        pytest.importorskip("huggingface_hub").hf_hub_download("distilbert/distilgpt2", "vocab.json")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    lines = run_python("examples/quantized_gpt2.py", CUDA_VISIBLE_DEVICES="").splitlines()
    (full, plain), (bytes_8, int8), (bytes_4, int4) = (
        (float(x.split()[1]), float(x.split()[-1])) for x in lines
    )
    assert bytes_8 < full / 3.8 and bytes_4 < full / 7.4
    assert 10 < plain < 60 and abs(int8 - plain) < 0.02 * plain and abs(int4 - plain) < 0.3 * plain
