"""The sections on expectation-maximisation."""
