"""PyTorch or JAX as a peer: checks and times the rows that it has a routine for, and prints a record for each."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

# An array of NumPy, PyTorch or JAX. None of them need be installed, so none lends its types.
Array = Any
Routine = Callable[..., Any]

TOLERANCE = 1e-9
RIDGE_SHIFT = 0.1
DISTINCT_ENTRIES = 1 << 21
ROUNDS = 3
TURN_SECONDS = 0.02
MOST_RUNS_A_TURN = 50
# The most matrices in one call of a spectral routine. PyTorch is reported to fail above 32,000, and the workspace
# of cuSOLVER, which JAX calls, to overflow near 2 million.
TORCH_SPECTRAL_SYSTEMS = 1 << 14
JAX_SPECTRAL_SYSTEMS = 1 << 18


@dataclass(frozen=True)
class Row:
    name: str
    family: str
    systems: int
    m: int
    n: int

    @staticmethod
    def parse(text: str) -> "Row":
        name, family, systems, m, n = text.split(",")
        return Row(name, family, int(systems), int(m), int(n))

    def report(self, contender: str, note: str = "", seconds: float | None = None) -> None:
        fields = [
            "record",
            self.name,
            contender,
            self.systems,
            "",
            seconds or "",
            "",
            " ".join(note.split())[:300],
        ]
        print(*fields, sep="\t", flush=True)


def ridge(solve: Routine, a: Array, b: Array, shift: Array) -> Array:
    return solve(a.mT @ a + shift, a.mT @ b)


def kalman(solve: Routine, p: Array, h: Array, r: Array, x: Array, z: Array) -> tuple[Array, Array]:
    hp = h @ p
    gain = solve(hp @ h.mT + r, hp).mT
    return x + gain @ (z - h @ x), p - gain @ hp


def in_pieces(routine: Routine, most: int, concatenate: Routine) -> Routine:
    """A routine of one batch with several results, called on at most `most` systems at a time."""

    def whole(a: Array) -> tuple[Array, ...]:
        pieces = [routine(a[first : first + most]) for first in range(0, len(a), most)]
        return tuple(concatenate(results) for results in zip(*pieces, strict=True))

    return whole


class Framework(Protocol):
    # For each family, the routines by name.
    routines: dict[str, dict[str, Routine]]

    def upload(self, array: Array) -> Array: ...
    def download(self, array: Array) -> Array: ...
    def wait(self, outputs: Any) -> None: ...


class Torch:
    def __init__(self, rehearse: bool) -> None:
        self.torch = torch = import_module("torch")
        self.device = "cpu" if rehearse else "cuda"
        if not rehearse and not torch.cuda.is_available():
            raise ImportError("a build of PyTorch that can use this GPU")

        # The `_ex` routines do not wait for the GPU to check for failures.
        def solve(a: Array, b: Array) -> Array:
            return torch.linalg.solve_ex(a, b).result

        def both(routine: Routine) -> dict[str, Routine]:
            compiled = torch.compile(routine, backend="aot_eager" if rehearse else "inductor")
            return {"PyTorch": routine, "torch.compile": compiled}

        def shift(a: Array) -> Array:
            return RIDGE_SHIFT * torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)

        def spectral(routine: Routine) -> Routine:
            return in_pieces(routine, TORCH_SPECTRAL_SYSTEMS, torch.cat)

        self.routines: dict[str, dict[str, Routine]] = {
            "solve": {"PyTorch": solve},
            "cholesky": {"PyTorch": lambda a: torch.linalg.cholesky_ex(a).L},
            "lu": {"PyTorch": lambda a: torch.linalg.lu_factor_ex(a).LU},
            "ridge": both(lambda a, b: ridge(solve, a, b, shift(a))),
            "kalman": both(lambda *inputs: kalman(solve, *inputs)),
            "eigh": {"PyTorch": spectral(torch.linalg.eigh)},
            "svd": {"PyTorch": spectral(torch.linalg.svd)},
            "expm": {"PyTorch": torch.linalg.matrix_exp},
        }

    def upload(self, array: Array) -> Array:
        return self.torch.from_numpy(array).to(self.device)

    def download(self, array: Array) -> Array:
        return array.cpu().numpy()

    def wait(self, outputs: Any) -> None:
        if self.device == "cuda":
            self.torch.cuda.synchronize()


class Jax:
    def __init__(self, rehearse: bool) -> None:
        if rehearse:
            os.environ["JAX_PLATFORMS"] = "cpu"
        self.jax = jax = import_module("jax")
        jax.config.update("jax_enable_x64", True)
        if not rehearse and jax.default_backend() != "gpu":
            raise ImportError("a build of JAX that can use this GPU")
        linalg = jax.numpy.linalg

        def spectral(routine: Routine) -> Routine:
            return in_pieces(routine, JAX_SPECTRAL_SYSTEMS, jax.numpy.concatenate)

        routines: dict[str, Routine] = {
            "solve": linalg.solve,
            "cholesky": lambda a: jax.lax.linalg.cholesky(a, symmetrize_input=False),
            "lu": lambda a: jax.lax.linalg.lu(a)[0],
            "ridge": lambda a, b: ridge(linalg.solve, a, b, RIDGE_SHIFT * jax.numpy.eye(a.shape[-1])),
            "kalman": lambda *inputs: kalman(linalg.solve, *inputs),
            "eigh": spectral(lambda a: linalg.eigh(a, symmetrize_input=False)),
            "svd": spectral(linalg.svd),
            "expm": jax.vmap(import_module("jax.scipy.linalg").expm),
        }
        self.routines = {family: {"jax.jit": jax.jit(routine)} for family, routine in routines.items()}

    def upload(self, array: Array) -> Array:
        return self.jax.device_put(array)

    def download(self, array: Array) -> Array:
        return self.jax.device_get(array)

    def wait(self, outputs: Any) -> None:
        self.jax.block_until_ready(outputs)


def draw(row: Row) -> list[Array]:
    """An odd number of random systems, which repeat to fill the batch."""
    np, m, n = import_module("numpy"), row.m, row.n
    rng, count = np.random.default_rng(1), min(row.systems, DISTINCT_ENTRIES // (max(m, n) * n) | 1)

    def random(rows: int, cols: int) -> Array:
        return rng.uniform(-1, 1, (count, rows, cols))

    def definite(order: int) -> Array:
        a = random(order, order)
        return a + a.swapaxes(1, 2) + (2 * order + 1) * np.eye(order)

    match row.family:
        case "solve":
            return [random(n, n), random(n, 1)]
        case "cholesky" | "eigh":
            return [definite(n)]
        case "ridge":
            return [random(m, n), random(m, 1)]
        case "kalman":
            return [definite(n), random(m, n), definite(m), random(n, 1), random(m, 1)]
        case _:
            return [random(n, n)]


def comparisons(family: str, x: list[Array], y: list[Array]) -> Iterator[tuple[Array, Array]]:
    """Pairs that are equal if `y` is the answer to the one system `x`."""
    np = import_module("numpy")
    match family:
        case "solve":
            yield x[0] @ y[0], x[1]
        case "cholesky":
            yield y[0], np.linalg.cholesky(x[0])
        case "lu":
            yield np.log(abs(y[0].diagonal())).sum(), np.linalg.slogdet(x[0])[1]
        case "ridge":
            yield x[0].T @ x[0] @ y[0] + RIDGE_SHIFT * y[0], x[0].T @ x[1]
        case "kalman":
            p, h, r, state, z = x
            gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
            yield y[0], state + gain @ (z - h @ state)
            yield y[1], p - gain @ h @ p
        case "eigh":
            yield y[1] * y[0] @ y[1].T, x[0]
        case "svd":
            yield y[0] * y[1] @ y[2], x[0]
        case "expm":
            values, vectors = np.linalg.eig(x[0])
            yield y[0], vectors * np.exp(values) @ np.linalg.inv(vectors)


def check(framework: Framework, row: Row, inputs: list[Array], outputs: Any) -> None:
    norm = import_module("numpy").linalg.norm
    results = outputs if isinstance(outputs, tuple) else [outputs]
    for system in {0, row.systems // 2, row.systems - 1}:
        x, y = ([framework.download(array[system]) for array in arrays] for arrays in (inputs, results))
        for got, expected in comparisons(row.family, x, y):
            error = norm(got - expected) / norm(expected)
            if not error <= TOLERANCE:
                raise ArithmeticError(f"system {system} is wrong, with a relative error of {error:e}")


def median_seconds(framework: Framework, routine: Routine, inputs: list[Array]) -> float:
    """By the host's clock, since JAX has no events. Runs are queued in bursts, which hides the wait."""

    def burst(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs - 1):
            routine(*inputs)
        framework.wait(routine(*inputs))
        return (time.perf_counter() - start) / runs

    runs = min(int(TURN_SECONDS / burst(1)) + 1, MOST_RUNS_A_TURN)
    return statistics.median(burst(runs) for _ in range(ROUNDS))


def measure(framework: Framework, row: Row, rehearse: bool, last_start: float) -> None:
    for contender, routine in framework.routines.get(row.family, {}).items():
        if time.monotonic() > last_start:
            row.report(contender, "not started")
            continue
        try:
            drawn = draw(row)
            repeats = framework.upload(import_module("numpy").arange(row.systems) % len(drawn[0]))
            inputs = [framework.upload(array)[repeats] for array in drawn]
            check(framework, row, inputs, routine(*inputs))
            if rehearse:
                row.report(contender, "right")
            else:
                row.report(contender, seconds=median_seconds(framework, routine, inputs))
        except Exception as fault:  # noqa: BLE001 - whatever stops one peer must not stop the next
            row.report(contender, f"FAILED: {type(fault).__name__}: {fault}")


def main() -> None:
    frameworks: dict[str, Callable[[bool], Framework]] = {"torch": Torch, "jax": Jax}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU and time nothing")
    parser.add_argument("--seconds", type=float, default=600, help="start no row after this long")
    parser.add_argument("framework", choices=frameworks)
    parser.add_argument("rows", nargs="*", type=Row.parse, metavar="NAME,FAMILY,SYSTEMS,M,N")
    arguments = parser.parse_args()
    last_start = time.monotonic() + arguments.seconds
    try:
        import_module("numpy")
        framework = frameworks[arguments.framework](arguments.rehearse)
    except ImportError as fault:
        print(f"missing: needs {fault.name or fault}")
        return
    for row in arguments.rows:
        measure(framework, row, arguments.rehearse, last_start)


if __name__ == "__main__":
    main()
