"""A mixture-of-experts layer: trained through `group_sizes`, and then served from quantised weights."""

import torch
from torch import Tensor, nn

import cgemm


class MixtureOfExperts(nn.Module):
    """Each token goes through the two experts that the router scores highest."""

    def __init__(self, width: int, hidden: int, experts: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, experts)
        self.up = nn.Parameter(torch.randn(experts, hidden, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(experts, 1, hidden))
        self.down = nn.Parameter(torch.randn(experts, width, hidden) / hidden**0.5)

    def forward(self, x: Tensor) -> Tensor:
        gates, chosen = self.router(x).softmax(-1).topk(2)
        chosen = chosen.flatten()
        order = chosen.argsort(stable=True)  # Puts each expert's tokens together.
        tokens = order // 2
        # The sizes stay on the device, where bincount would make the host wait.
        sizes = chosen.new_zeros(len(self.bias)).scatter_add(0, chosen, torch.ones_like(chosen))
        hidden = cgemm.gemm(x[tokens], self.up.mT, c=self.bias, epilogue="silu", group_sizes=sizes)
        y = cgemm.gemm(hidden, self.down.mT, group_sizes=sizes)
        return torch.zeros_like(x).index_add(0, tokens, y * gates.flatten()[order, None])

    def quantize(self, format: str) -> None:
        up, down = (cgemm.quantize(w.detach(), format) for w in (self.up, self.down))
        del self.up, self.down
        self.up, self.down = up, down


if __name__ == "__main__":
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer, x = MixtureOfExperts(32, 64, experts=8).to(device), torch.randn(256, 32, device=device)

    def loss() -> Tensor:
        return nn.functional.mse_loss(layer(x), x.roll(1, -1).abs())

    print(f"Loss at the start: {loss().item():.3f}")
    for _ in range(30):
        layer.zero_grad()
        loss().backward()
        with torch.no_grad():
            for parameter in layer.parameters():
                parameter -= 20 * parameter.grad
    print(f"After training: {loss().item():.3f}")
    layer.quantize("int8")
    print(f"With int8 experts: {loss().item():.3f}")
