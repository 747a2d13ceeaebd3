"""Solvers that go downhill from one point. `search` chooses the points, and judges where they end."""
