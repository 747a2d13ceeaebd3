"""A small PyTorch network with Student-t noise, whose scale is learned along with the weights."""

from collections.abc import Callable

import torch

import whyloss

NU, SIGMA = 1.5, 0.2


def train(x: torch.Tensor, loss: Callable[[torch.Tensor], torch.Tensor], *extra: torch.Tensor) -> torch.Tensor:
    """The predictions of a network that was trained on this loss, together with some extra parameters."""
    network = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam([*network.parameters(), *extra], lr=0.03)
    for _ in range(300):
        optimizer.zero_grad()
        loss(network(x)).mean().backward()
        optimizer.step()
    return network(x).detach()


def main() -> dict[str, float]:
    torch.manual_seed(0)
    x = torch.linspace(-3, 3, 500)[:, None]
    truth = torch.sin(2 * x)
    y = truth + SIGMA * torch.distributions.StudentT(NU).sample(x.shape)

    student = whyloss.Model("y ~ StudentT(nu, w @ x, sigma)").compile("torch")
    log_sigma = torch.zeros((), requires_grad=True)
    robust = train(x, lambda eta: student.nll(y, eta, NU, log_sigma.exp()), log_sigma)
    plain = train(x, lambda eta: (y - eta) ** 2)

    found = {
        "sigma": log_sigma.exp().item(),
        "Student-t error": (robust - truth).abs().mean().item(),
        "squared-loss error": (plain - truth).abs().mean().item(),
    }
    for name, value in found.items():
        print(f"{name}: {value:.3f}")
    return found


if __name__ == "__main__":
    main()
