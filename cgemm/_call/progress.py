"""The bar that `progress=True` shows."""

from tqdm.auto import tqdm


class Bar:
    def __init__(self) -> None:
        self._bar = tqdm(desc="gemm", total=1, bar_format="{l_bar}{bar}| [{elapsed}<{remaining}]")

    def __call__(self, done: int, total: int) -> None:
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        self._bar.close()
