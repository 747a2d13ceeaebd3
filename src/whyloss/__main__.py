"""`python -m whyloss`."""

from .cli import main

main(prog_name="whyloss")
