"""NumPy, JAX and PyTorch on the CPU, as contenders that the benchmarks time and check through a pipe.

The first line out gives the versions. Then each request is a line in, and gets a line out when it is done:

    load ROUTINE SHAPE...      followed by each input's f64 entries; grad:ROUTINE is a loss and its gradient
    run FRAMEWORK
    answer FRAMEWORK SYSTEM    the line gives the number of f64 entries that follow it
"""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from io import BufferedReader
from typing import Any, cast

# The batch is dealt to threads, so BLAS needs none; and threads that spin would slow the next contender.
os.environ.update(MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", JAX_PLATFORMS="cpu")
# None of these need be installed where this file is checked, so none lends its types.
np, jax, torch = (import_module(name) for name in ("numpy", "jax", "torch"))
SERIES = import_module("series").SERIES

Array = Any
Outputs = Sequence[Array]
Routine = Callable[..., Outputs]

RIDGE_SHIFT, STEP_LENGTH, CG_STEPS = 0.1, 0.3, 20
# The rows into which the one long vector of `chain` is cut, so that threads can share it.
CHAIN_ROWS = 512
# About what an L2 cache and a share of the L3 hold.
PIECE_BYTES = 2 << 20


def solve(xp: Any, a: Array, b: Array) -> Outputs:
    return [xp.linalg.solve(a, b[..., None])]


def ridge(xp: Any, a: Array, b: Array) -> Outputs:
    shift = RIDGE_SHIFT * xp.eye(a.shape[-1], dtype=a.dtype)
    return [xp.linalg.solve(a.mT @ a + shift, a.mT @ b[..., None])]


def kalman(xp: Any, x: Array, p: Array, h: Array, r: Array, z: Array) -> Outputs:
    hp, x, z = h @ p, x[..., None], z[..., None]
    gain = xp.linalg.solve(hp @ h.mT + r, hp).mT
    return [x + gain @ (z - h @ x), p - gain @ hp]


def tridiagonal(xp: Any, lower: Array, diagonal: Array, upper: Array, b: Array) -> Outputs:
    """JAX has a routine. The others run the Thomas algorithm on all their systems at once."""
    if xp is jax.numpy:
        lower, upper = lower.at[:, 0].set(0), upper.at[:, -1].set(0)
        return [jax.lax.linalg.tridiagonal_solve(lower, diagonal, upper, b[..., None])]
    by_rows = np.ascontiguousarray if xp is np else torch.Tensor.contiguous
    lower, diagonal, c, x = (by_rows(operand.mT) for operand in (lower, diagonal, upper, b))
    c[0] /= diagonal[0]
    x[0] /= diagonal[0]
    for i in range(1, len(x)):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] /= pivot
        x[i] = (x[i] - lower[i] * x[i - 1]) / pivot
    for i in reversed(range(len(x) - 1)):
        x[i] -= c[i] * x[i + 1]
    return [x.mT]


def cg(xp: Any, a: Array, b: Array) -> Outputs:
    def dot(u: Array, v: Array) -> Array:
        return (u * v).sum(-1)[..., None]

    x, r, p, rho = xp.zeros_like(b), b, b, dot(b, b)
    for _ in range(CG_STEPS):
        q = (a @ p[..., None])[..., 0]
        alpha = rho / dot(p, q)
        x, r = x + alpha * p, r - alpha * q
        rho, last = dot(r, r), rho
        p = r + rho / last * p
    return [x]


def chain(xp: Any, x: Array, p: Array, r: Array, q: Array) -> Outputs:
    r = r - STEP_LENGTH * q
    return [x + STEP_LENGTH * p, r, xp.einsum("ij,ij->i", r, r)]


ROUTINES: dict[str, Routine] = {
    routine.__name__: routine for routine in (solve, ridge, kalman, tridiagonal, cg, chain)
}


def thomas(xp: Any, lower: Array, diagonal: Array, upper: Array, b: Array) -> Outputs:
    """The sweeps of `tridiagonal` with nothing done in place, so that PyTorch can differentiate them."""
    lower, diagonal, upper, b = (operand.mT.contiguous().unbind() for operand in (lower, diagonal, upper, b))
    c, x = [upper[0] / diagonal[0]], [b[0] / diagonal[0]]
    for i in range(1, len(b)):
        pivot = diagonal[i] - lower[i] * c[-1]
        c.append(upper[i] / pivot)
        x.append((b[i] - lower[i] * x[-1]) / pivot)
    for i in reversed(range(len(b) - 1)):
        x[i] = x[i] - c[i] * x[i + 1]
    return [xp.stack(x).mT]


def differentiated(routine: Routine) -> Routine:
    """Each system's sum of the squared results, and its gradient in every input."""

    def losses(xp: Any, *inputs: Array) -> Array:
        if routine is kalman:
            # fusemat reads the lower triangle of a covariance, and so has the gradient there.
            inputs = tuple(xp.tril(a) + xp.tril(a, -1).mT if k in (1, 3) else a for k, a in enumerate(inputs))
        results = (thomas if routine is tridiagonal and xp is torch else routine)(xp, *inputs)
        return sum((result * result).reshape(len(result), -1).sum(-1) for result in results)

    def gradients(xp: Any, *inputs: Array) -> Outputs:
        if xp is torch:
            inputs = tuple(array.detach().requires_grad_() for array in inputs)
            loss = losses(xp, *inputs)
            return [loss.detach(), *torch.autograd.grad(loss.sum(), inputs)]
        loss, pull_back = jax.vjp(partial(losses, xp), *inputs)
        return [loss, *pull_back(xp.ones_like(loss))]

    return gradients


def eager(xp: Any, routine: Routine, inputs: Outputs, threads: int, by_rows: bool) -> Callable[[], Outputs]:
    """Deals pieces of the batch to threads, which fill outputs that are allocated beforehand."""
    systems = len(inputs[0])
    # A Python loop over rows wants few long pieces. All else wants pieces whose temporaries stay in a cache.
    pieces = threads if by_rows else sum(array.nbytes for array in inputs) // PIECE_BYTES
    size, pool = -(-systems // pieces), ThreadPoolExecutor(threads)
    inputs = [xp.asarray(array) for array in inputs]
    first = routine(xp, *(array[:2] for array in inputs))
    outputs = [xp.asarray(np.full((systems, *output.shape[1:]), np.nan)) for output in first]

    def piece(start: int) -> None:
        these = slice(start, start + size)
        for output, part in zip(outputs, routine(xp, *(array[these] for array in inputs)), strict=True):
            output[these] = part

    def run() -> Outputs:
        list(pool.map(piece, range(0, systems, size)))
        return outputs

    return run


def jitted(routine: Routine, inputs: Outputs) -> Callable[[], Outputs]:
    resident = jax.block_until_ready(jax.device_put(inputs))
    compiled = jax.jit(routine).lower(*resident).compile()

    def run() -> Outputs:
        outputs: Outputs = jax.block_until_ready(compiled(*resident))
        return outputs

    return run


def receive(shape: str) -> Array:
    array = np.empty([int(length) for length in shape.split("x")])
    cast(BufferedReader, sys.stdin.buffer).readinto(array.data.cast("B"))
    return array


def system_of(routine: Routine, outputs: Outputs, system: int) -> Array:
    arrays = [np.asarray(output) for output in outputs]
    parts = [*arrays[:-1], arrays[-1].sum()] if routine is chain else [array[system] for array in arrays]
    return np.concatenate([np.ravel(part) for part in parts])


def serve(threads: int) -> None:
    jax.config.update("jax_enable_x64", True)
    print(f"NumPy {np.__version__}, JAX {jax.__version__} and PyTorch {torch.__version__}", flush=True)
    runs: dict[str, Callable[[], Outputs]] = {}
    outputs: dict[str, Outputs] = {}
    routine: Routine
    for request in sys.stdin.buffer:
        line, entries = "", b""
        match request.decode().split():
            case ["load", name, *shapes] if name in SERIES:
                routine, inputs = jax.vmap(SERIES[name]), [receive(shape) for shape in shapes]
                runs, outputs = {"jax.jit": jitted(routine, inputs)}, {}
            case ["load", name, *shapes] if name.startswith("grad:"):
                routine, inputs = differentiated(ROUTINES[name[5:]]), [receive(shape) for shape in shapes]
                in_pieces = eager(torch, routine, inputs, threads, name.endswith("tridiagonal"))
                runs, outputs = (
                    {"PyTorch": in_pieces, "jax.jit": jitted(partial(routine, jax.numpy), inputs)},
                    {},
                )
            case ["load", name, *shapes]:
                runs, outputs, routine = {}, {}, ROUTINES[name]
                inputs = [receive(shape) for shape in shapes]
                inputs = [array.reshape(CHAIN_ROWS, -1) for array in inputs] if routine is chain else inputs
                for framework, xp in (("NumPy", np), ("PyTorch", torch)):
                    runs[framework] = eager(xp, routine, inputs, threads, routine is tridiagonal)
                runs["jax.jit"] = jitted(partial(routine, jax.numpy), inputs)
            case ["run", framework]:
                outputs[framework] = runs[framework]()
            case ["answer", framework, system]:
                answer = system_of(routine, outputs[framework], int(system))
                line, entries = str(answer.size), answer.tobytes()
            case _:
                raise ValueError(request)
        sys.stdout.buffer.write(f"{line}\n".encode() + entries)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
