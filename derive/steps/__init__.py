"""The rules that turn a posterior into an objective, and the check of each step."""
