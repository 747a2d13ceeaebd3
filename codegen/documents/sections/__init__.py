"""The sections of a document."""
