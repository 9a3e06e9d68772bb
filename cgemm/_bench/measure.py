"""Times and verifies one case. This runs in the worker process."""

import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cgemm

from . import peers
from .arrays import NumPyArrays, Product, TorchArrays, make_products
from .cases import Case
from .real_data import KINDS
from .timing import ALONE_SECONDS, MOST_CALLS, Burst, Call, side_by_side, take_turns, wall_seconds
from .verify import Verifier

SLOW_SECONDS = 0.2
BLAS_SPIN_SECONDS = 0.1  # Its threads keep their cores for a while after a call.


@dataclass
class Reading:
    """What one contender did. `name` is cgemm's kernel, or the peer."""

    name: str
    seconds: float = math.nan
    error: float = math.nan
    right: bool = True


def our_call(product: Product, **options: Any) -> Call:
    a, b = product.operands()
    if product.case.fusion and product.case.fusion.vectors_are_norms:
        return lambda: cgemm.gemm(a, b, **options, **product.with_norms().options())
    return functools.partial(cgemm.gemm, a, b, **options, **product.options())


def kernel_of(product: Product, **options: Any) -> str:
    a, b = product.operands()
    return cgemm.explain(a, b, **options, **product.options()).kernel


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class Trial:
    """A case's data, kept so that several kernels can be tried on it beside one reading of the peer."""

    def __init__(self, case: Case, seconds: float | None, arrays: NumPyArrays, copies: int = 1) -> None:
        self.case, self.seconds, self.arrays = case, seconds, arrays
        self.products = make_products(case, copies, arrays.draw, arrays.empty)
        for product in self.products if case.data else ():
            KINDS[case.data](*product.operands())
        self.checked = self.products[copies // 2]
        self.verifier = Verifier(arrays, self.checked)

    def measure(self, kernel: str | None) -> Reading:
        raise NotImplementedError

    def measure_peers(self) -> list[Reading]:
        raise NotImplementedError

    @functools.cached_property
    def peer(self) -> Reading | None:
        return min(self.measure_peers(), key=lambda reading: reading.seconds, default=None)

    def compare(self, kernel: str | None, peer_once: bool) -> tuple[Reading, Reading | None]:
        return self.measure(kernel), self.peer

    def device_calls(self, products: Sequence[Product]) -> tuple[str, list[Call]]:
        """Those of the first peer that has this product."""
        for name in self.case.peer.split() or ["torch", "cupy"]:
            if calls := [call for product in products if (call := peers.device_call(name, product))]:
                return name, calls
        return "", []


class HostTrial(Trial):
    """From pageable NumPy operands to a new NumPy result."""

    def __init__(self, case: Case, seconds: float | None, arrays: NumPyArrays) -> None:
        super().__init__(case, seconds, arrays)
        self.host = self.checked.moved(arrays.to_numpy)

    def measure(self, kernel: str | None) -> Reading:
        options = given(
            device="cpu" if self.case.group == "cpu" else None,
            kernel=kernel,
            out_dtype=None if self.case.result_type == self.case.operand_type else self.case.result_type,
        )
        call, seconds = our_call(self.host, **options), self.seconds or ALONE_SECONDS
        if options == {"device": "cpu"} and not self.host.options():
            a, b = self.host.operands()
            call = lambda: cgemm.gemm(a, b, device="cpu")  # noqa: E731  As the peer is: a partial costs more.
        time.sleep(BLAS_SPIN_SECONDS)
        result = call()  # It also wakes the cores again, as the check below does for the peer.
        reading = Reading(kernel_of(self.host, **options), wall_seconds(call, seconds))
        reading.right, reading.error = self.verifier.check(self.arrays.from_numpy(result))
        return reading

    def measure_peers(self) -> list[Reading]:
        readings, make_call = [], peers.cpu_call if self.case.group == "cpu" else peers.host_call
        for name in self.case.peer.split() or ["numpy", *["cupy", "torch"] * (self.case.group == "host")]:
            if not self.case.fusion and (call := make_call(name, *self.host.operands())):
                start = time.perf_counter()
                result = call()
                seconds = time.perf_counter() - start
                if name != "numpy" or seconds < SLOW_SECONDS:  # NumPy has nothing to start or compile.
                    seconds = wall_seconds(call, self.seconds or ALONE_SECONDS)
                readings.append(
                    Reading(name, seconds, self.verifier.check(self.arrays.from_numpy(result))[1])
                )
        return readings


class LoopTrial(Trial):
    """Wall time in a Python loop on GPU operands: the cost of a call, and the only clock without PyTorch."""

    def __init__(self, case: Case, seconds: float | None, arrays: NumPyArrays) -> None:
        super().__init__(case, seconds, arrays)
        self.product = self.checked
        if isinstance(arrays, TorchArrays):
            self.finish: Call = arrays.torch.cuda.synchronize
        elif case.fusion and case.fusion.vectors_are_norms:
            raise ValueError("this case needs PyTorch")
        else:
            moved = self.checked.moved(cgemm.to_device)
            self.product = Product(case, moved.stored, cgemm.to_device(self.checked.out), moved.vectors)
            self.finish = self.product.out[(slice(1),) * self.product.out.ndim].numpy

    def measure(self, kernel: str | None) -> Reading:
        a, b = self.product.operands()
        out, options = self.product.out, given(out=self.product.out, kernel=kernel)
        call = our_call(self.product, **options)
        if len(options) == 1 and not self.product.options():
            call = lambda: cgemm.gemm(a, b, out=out)  # noqa: E731  Called exactly as the peer is.
        cgemm.gemm(a, b, 0, out=out)
        call()
        seconds = wall_seconds(call, self.seconds or ALONE_SECONDS, self.finish)
        right, error = self.verifier.check(out.numpy() if isinstance(out, cgemm.TensorView) else out)
        return Reading(kernel_of(self.product, **options), seconds, error, right)

    def measure_peers(self) -> list[Reading]:
        name, calls = self.device_calls([self.product])
        if not calls:
            return []
        calls[0]()
        return [Reading(name, wall_seconds(calls[0], self.seconds or ALONE_SECONDS, self.finish))]


class GraphTrial(Trial):
    """Replays of a captured graph, whose operands rotate past the L2 cache."""

    def __init__(self, case: Case, seconds: float | None, arrays: TorchArrays, cuda: Any) -> None:
        self.cuda, self.stream = cuda, capture_stream(cuda)
        l2_bytes = self.cuda.get_device_properties(self.cuda.current_device()).L2_cache_size
        super().__init__(case, seconds, arrays, min(math.ceil(2 * l2_bytes / case.bytes), MOST_CALLS // 2))

    def compare(self, kernel: str | None, peer_once: bool) -> tuple[Reading, Reading | None]:
        if peer_once or not (peer := self._start_peer()):
            return super().compare(kernel, peer_once)
        reading, burst = self._start_ours(kernel)
        reading.seconds, peer[0].seconds = side_by_side(burst, peer[1], self.seconds)
        return reading, peer[0]

    def measure(self, kernel: str | None) -> Reading:
        return self._alone(*self._start_ours(kernel))

    def measure_peers(self) -> list[Reading]:
        return [self._alone(*peer)] if (peer := self._start_peer()) else []

    def _alone(self, reading: Reading, burst: Burst) -> Reading:
        (reading.seconds,) = take_turns([burst], self.seconds or ALONE_SECONDS)
        return reading

    def _start_ours(self, kernel: str | None) -> tuple[Reading, Burst]:
        calls = [our_call(product, out=product.out, kernel=kernel) for product in self.products]
        self._warm_up(calls[0])
        out = self.checked.out
        out.fill_(math.nan if out.is_floating_point() or out.is_complex() else 1)
        burst = Burst(self.cuda, self.stream, calls, self.seconds or ALONE_SECONDS, capture=True)
        right, error = self.verifier.check(out)
        return Reading(kernel_of(self.checked, out=out, kernel=kernel), error=error, right=right), burst

    def _start_peer(self) -> tuple[Reading, Burst] | None:
        name, calls = self.device_calls(self.products)
        if not calls:
            return None
        reading = Reading(name)
        try:
            result = self._warm_up(calls[len(calls) // 2])
        except RuntimeError:  # The peer refuses this layout or size.
            return None
        if name == "torch":
            reading.error = self.verifier.check(result)[1]
        # CuPy allocates as it goes, which a capture forbids.
        return reading, Burst(self.cuda, self.stream, calls, self.seconds or ALONE_SECONDS, name != "cupy")

    def _warm_up(self, call: Call) -> Any:
        self.cuda.synchronize()
        with self.cuda.stream(self.stream):
            result = call()
        self.cuda.synchronize()
        return result


@functools.cache
def capture_stream(cuda: Any) -> Any:
    return cuda.Stream()


_latest: list[Trial] = []


def trial_of(case: Case, seconds: float | None) -> Trial:
    if _latest and _latest[0].case == case:
        return _latest[0]
    _latest.clear()  # Its memory goes before the next case's is taken.
    torch = None if case.group == "cpu" else peers.library("torch")
    arrays = TorchArrays(torch, "cuda") if torch else NumPyArrays()
    if torch:
        torch.set_float32_matmul_precision("high" if case.precision == "tf32" else "highest")
    if case.on_host:
        _latest.append(HostTrial(case, seconds, arrays))
    elif isinstance(arrays, TorchArrays) and case.group != "call":
        _latest.append(GraphTrial(case, seconds, arrays, arrays.torch.cuda))
    else:
        _latest.append(LoopTrial(case, seconds, arrays))
    return _latest[0]


def compare(
    case: Case, kernel: str | None, seconds: float | None, peer_once: bool, rounds: int = 1
) -> tuple[Reading, Reading | None]:
    """cgemm's reading and the peer's, from the round with the median ratio, or from a wrong one."""
    trial, pairs = trial_of(case, seconds), []
    for _ in range(rounds):
        if not peer_once:
            vars(trial).pop("peer", None)
        pairs.append(trial.compare(kernel, peer_once))
        if not pairs[-1][0].right:
            return pairs[-1]
    pairs.sort(key=lambda pair: (pair[1].seconds if pair[1] else 1) / pair[0].seconds)
    return pairs[(rounds - 1) // 2]


def probe_gpu() -> None:
    """Raises if a failure has left the GPU, or PyTorch's state, unusable in this process."""
    if torch := peers.library("torch"):
        torch.randn(1, device="cuda").item()
    else:
        cgemm.to_device([0.0]).numpy()
