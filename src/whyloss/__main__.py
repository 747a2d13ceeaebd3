"""`python -m whyloss`."""

from whyloss.cli import main

main(prog_name="whyloss")
