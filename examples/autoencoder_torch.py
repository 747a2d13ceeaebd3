"""A variational autoencoder in PyTorch, whose loss is derived from three statements."""

import torch

import whyloss

STATEMENTS = "z ~ Normal(0, 1)", "y ~ Normal(f(z), sigma)", "q(z) ~ Normal(m, s)"
NOISE = 0.1


def layers(inputs: int, outputs: int) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(inputs, 24), torch.nn.Tanh(), torch.nn.Linear(24, outputs))


def main() -> dict[str, float]:
    torch.manual_seed(0)
    hidden = torch.randn(256, 1)
    y = torch.cat([hidden, hidden.tanh(), -0.5 * hidden, hidden.cos()], 1) + NOISE * torch.randn(256, 4)

    loss = whyloss.Model(*STATEMENTS, latent="z").compile("torch")
    encoder, decoder, log_sigma = layers(4, 2), layers(1, 4), torch.zeros((), requires_grad=True)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters(), log_sigma], lr=0.02)
    for _ in range(400):
        m, log_s = encoder(y).chunk(2, 1)
        s = log_s.exp()
        z = m + s * torch.randn_like(m)  # a draw from q, through which the gradient passes
        negative_elbo = (loss.nll(y, decoder(z), log_sigma.exp()).sum(1) + loss.kl(m, s).sum(1)).mean()
        optimizer.zero_grad()
        negative_elbo.backward()
        optimizer.step()

    found = {
        "sigma": log_sigma.exp().item(),
        "correlation with the hidden variable": torch.corrcoef(torch.cat([m, hidden], 1).T)[0, 1].abs().item(),
    }
    for name, value in found.items():
        print(f"{name}: {value:.3f}")
    return found


if __name__ == "__main__":
    main()
