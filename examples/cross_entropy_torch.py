"""Trains a linear layer with cross-entropy in PyTorch. The logits are stored neither forward nor backward."""

import numpy as np
import torch

import cgemm


def cross_entropy(x: torch.Tensor, weights: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """`F.cross_entropy((x @ weights.T).float(), labels)`, in one call."""
    total, picked = cgemm.gemm(
        x,
        weights.T,
        epilogue=lambda d, j, t: (cgemm.logsumexp(d, axis=1), np.where(j == t, d, 0).sum(axis=1)),
        epilogue_args=(torch.arange(len(weights), device=x.device), labels[:, None]),
    )
    return (total - picked).mean()


def train(
    rows: int = 1024, width: int = 64, classes: int = 200, steps: int = 30
) -> tuple[list[float], float]:
    """On points around a centre for each class. Returns each step's loss, and the accuracy on new points."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    centres = torch.randn(classes, width, device=device)

    def batch() -> tuple[torch.Tensor, torch.Tensor]:
        labels = torch.randint(classes, (rows,), device=device)
        return centres[labels] + torch.randn(rows, width, device=device), labels

    weights, losses = torch.zeros_like(centres, requires_grad=True), []
    for _ in range(steps):
        x, labels = batch()
        loss = cross_entropy(x, weights, labels)
        (gradient,) = torch.autograd.grad(loss, weights)
        weights.detach().sub_(10 * gradient)
        losses.append(loss.item())

    x, labels = batch()
    predicted = cgemm.gemm(x, weights.T, epilogue=lambda d: d.argmax(axis=1))
    return losses, (predicted == labels).float().mean().item()


if __name__ == "__main__":
    losses, accuracy = train()
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}, and the accuracy is {accuracy:.1%}.")
