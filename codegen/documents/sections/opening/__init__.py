"""The sections that every document opens with: its result, its assumptions and its derivation."""
