"""The sections on request: the properties of an estimator, and the updates that find it."""
