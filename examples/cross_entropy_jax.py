"""Trains a linear layer with cross-entropy in JAX. The logits are stored neither forward nor backward."""

import jax
import jax.numpy as jnp
import numpy as np

import cgemm


def cross_entropy(x: jax.Array, weights: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean loss of the logits `x @ weights.T`, in one call."""
    total, picked = cgemm.gemm(
        x,
        weights.T,
        epilogue=lambda d, j, t: (cgemm.logsumexp(d, axis=1), np.where(j == t, d, 0).sum(axis=1)),
        epilogue_args=(jnp.arange(len(weights)), labels[:, None]),
    )
    return (total - picked).mean()


def train(
    rows: int = 1024, width: int = 64, classes: int = 200, steps: int = 30
) -> tuple[list[float], float]:
    """On points around a centre for each class. Returns each step's loss, and the accuracy on new points."""
    keys = jax.random.split(jax.random.key(0), steps + 2)
    centres = jax.random.normal(keys[0], (classes, width))

    def batch(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        for_labels, for_noise = jax.random.split(key)
        labels = jax.random.randint(for_labels, (rows,), 0, classes)
        return centres[labels] + jax.random.normal(for_noise, (rows, width)), labels

    def step(weights: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        x, labels = batch(key)
        loss, gradient = jax.value_and_grad(cross_entropy, 1)(x, weights, labels)
        return weights - 10 * gradient, loss

    weights, losses = jax.lax.scan(step, jnp.zeros_like(centres), keys[2:])  # One program of XLA's.

    x, labels = batch(keys[1])
    predicted = cgemm.gemm(x, weights.T, epilogue=lambda d: d.argmax(axis=1))
    return losses.tolist(), float((predicted == labels).mean())


if __name__ == "__main__":
    losses, accuracy = train()
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}, and the accuracy is {accuracy:.1%}.")
