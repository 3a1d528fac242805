"""Probability distributions, as in `torch.distributions`."""
