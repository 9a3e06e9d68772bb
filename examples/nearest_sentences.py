"""Exact nearest neighbours among sentence embeddings, with no index and no stored matrix of distances.

    pip install sentence-transformers
    python examples/nearest_sentences.py "How do I read a file?" [--sentences corpus.txt]

Without a corpus, it searches the first lines of the docstrings of Python's standard library.
"""

import argparse
import importlib
import inspect
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cgemm

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODULES = "os", "shutil", "math", "random", "statistics", "json", "itertools", "heapq", "textwrap", "time"


def nearest(queries: NDArray, points: NDArray, k: int) -> tuple[NDArray, NDArray]:
    """The Euclidean distances to each query's `k` nearest points, and their indices."""
    # |q|² + |p|² - 2 q·p cancels far from the origin, so move the origin into the data.
    centre = points.mean(axis=0)
    queries, points = queries - centre, points - centre
    # |q|² is the same along a row, and changes no order.
    _, indices = cgemm.gemm(
        queries, points.T, -2, c=np.vecdot(points, points), epilogue=lambda d: cgemm.topk(d, k, largest=False)
    )
    # The formula also cancels for close points. The few that were chosen can be measured directly.
    return np.linalg.norm(queries[:, None] - points[indices], axis=-1), indices


def library_sentences() -> list[str]:
    members = (x for name in MODULES for _, x in inspect.getmembers(importlib.import_module(name), callable))
    lines = ((inspect.getdoc(x) or "").partition("\n")[0] for x in members)
    return sorted({line for line in lines if line.endswith(".")})


def embed(sentences: list[str]) -> NDArray:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL).encode(sentences)


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the sentences nearest in meaning to each query.")
    parser.add_argument("queries", nargs="+")
    parser.add_argument("--sentences", type=Path, help="a text file with one on each line")
    parser.add_argument("-k", type=int, default=3, help="how many to show")
    arguments = parser.parse_args()
    sentences = arguments.sentences.read_text().splitlines() if arguments.sentences else library_sentences()

    queries, points = np.split(embed(arguments.queries + sentences), [len(arguments.queries)])
    for query, distances, indices in zip(
        arguments.queries, *nearest(queries, points, arguments.k), strict=True
    ):
        print(query)
        for distance, index in zip(distances, indices, strict=True):
            print(f"  {distance:.3f}  {sentences[index]}")


if __name__ == "__main__":
    main()
