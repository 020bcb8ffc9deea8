"""Recursions along a series, for JAX alone. Each is written for one system, as a `scan`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

jax, xp = import_module("jax"), import_module("jax.numpy")

Array = Any
Outputs = Sequence[Array]


def solve_definite(a: Array, b: Array) -> Array:
    """Gauss–Jordan elimination. Written out, it is several times as fast as a call of LAPACK for each system."""
    rows = list(xp.concatenate([a, b], axis=1))
    for k in range(len(a)):
        pivot = rows[k] / rows[k][k]
        rows = [pivot if i == k else row - row[k] * pivot for i, row in enumerate(rows)]
    return xp.stack(rows)[:, len(a) :]


def model() -> tuple[Array, Array]:
    """A point that moves in the plane, and the two coordinates that are observed of it."""
    return xp.eye(4) + 0.1 * xp.eye(4, k=2), xp.eye(2, 4)


def filter_step(estimate: Outputs, z: Array, q: Array, r: Array) -> tuple[Outputs, Array]:
    """The next estimate, and −2 times the log-likelihood of `z`."""
    f, h = model()
    x, p = f @ estimate[0], f @ estimate[1] @ f.T + q
    seen = xp.isfinite(z).all()
    s, v = h @ p @ h.T + r, xp.where(seen, z, 0) - h @ x
    det = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
    inverse = xp.array([[s[1, 1], -s[0, 1]], [-s[1, 0], s[0, 0]]]) / det
    gain = xp.where(seen, p @ h.T @ inverse, 0)
    return (x + gain @ v, p - gain @ (h @ p)), xp.where(seen, xp.log(det) + v @ inverse @ v, 0)


def likelihood(variances: Array, series: Array) -> Outputs:
    """The deviance of a series under a Kalman filter, and its gradient in the variances."""

    def deviance(variances: Array) -> Array:
        def step(estimate: Outputs, z: Array) -> tuple[Outputs, Array]:
            return filter_step(estimate, z, xp.diag(variances[:4]), xp.diag(variances[4:]))

        return jax.lax.scan(jax.checkpoint(step), (xp.zeros(4), xp.eye(4)), series)[1].sum()

    outputs: Outputs = jax.value_and_grad(deviance)(variances)
    return outputs


def smoother(series: Array) -> Outputs:
    f, q, r = model()[0], 0.01 * xp.eye(4), 0.25 * xp.eye(2)

    def forward(before: Outputs, z: Array) -> tuple[Outputs, Outputs]:
        after = filter_step(before, z, q, r)[0]
        return after, after

    def backward(later: Array, estimate: Outputs) -> tuple[Array, Array]:
        x, p = estimate
        mean = x + p @ (f.T @ solve_definite(f @ p @ f.T + q, (later - f @ x)[:, None])[:, 0])
        return mean, mean

    (x, _), filtered = jax.lax.scan(forward, (xp.zeros(4), xp.eye(4)), series)
    return [jax.lax.scan(backward, f @ x, filtered, reverse=True)[1]]


def regulator(a: Array, b: Array) -> Outputs:
    def step(p: Array, dynamics: Outputs) -> tuple[Array, Array]:
        a, b = dynamics
        btp = b.T @ p
        gain = solve_definite(btp @ b + 0.5 * xp.eye(4), btp @ a)
        p = xp.eye(12) + a.T @ p @ (a - b @ gain)
        return (p + p.T) / 2, gain

    return [jax.lax.scan(step, xp.eye(12), (a, b), reverse=True)[1]]


# By the names that requests give them.
SERIES: dict[str, Callable[..., Outputs]] = {
    "grad:likelihood": likelihood,
    "smoother": smoother,
    "regulator": regulator,
}
