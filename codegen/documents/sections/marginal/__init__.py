"""The sections of a model whose latent variable is integrated out, or bounded."""
