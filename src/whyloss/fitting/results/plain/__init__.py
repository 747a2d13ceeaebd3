"""The plain data that saved fits and pickles hold: dicts, lists, text, finite numbers, truths and None.

It names none of our classes or files, and holds no code. Every key that is written here is part of the format, so a
change of meaning needs a new version in `envelope`, and a way to read the old one.
"""
