"""Lloyd's k-means, which never stores the distances from the points to the centres.

pip install scikit-learn
python examples/kmeans.py
"""

import numpy as np
from numpy.typing import NDArray

import cgemm


def assign(points: NDArray, centres: NDArray) -> NDArray:
    """The nearest centre of each point. |p|² is the same along a row, and changes no order."""
    return cgemm.gemm(
        points, centres.T, -2, c=np.vecdot(centres, centres), epilogue=lambda d: d.argmin(axis=1)
    )


def kmeans(points: NDArray, centres: NDArray, most_rounds: int = 300) -> tuple[NDArray, NDArray]:
    """The centres that Lloyd's rounds lead to from these, and each point's. One with no points stays put."""
    # |c|² - 2 p·c cancels far from the origin, so move the origin into the data.
    origin = points.mean(axis=0)
    points, centres = points - origin, centres - origin
    labels = assign(points, centres)
    for _ in range(most_rounds):
        totals = np.zeros(centres.shape)
        np.add.at(totals, labels, points)
        counts = np.bincount(labels, minlength=len(centres))[:, None]
        np.divide(totals, counts, out=centres, where=counts > 0)
        labels, previous = assign(points, centres), labels
        if np.array_equal(labels, previous):
            break
    return centres + origin, labels


def main() -> None:
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_digits

    points = load_digits().data.astype("float32") + 100_000  # Far from the origin.
    _, labels = kmeans(points, points[:10])
    theirs = KMeans(10, init=points[:10], n_init=1, tol=0).fit(points.astype("float64"))
    agreed = np.sum(labels == theirs.labels_)
    print(f"{agreed} of {len(points)} digits are in the cluster that scikit-learn gives them")


if __name__ == "__main__":
    main()
