"""Tables: files, data frames and dicts of arrays, behind one way of asking for a column."""

from whyloss.tables.cells import Column, Labels
from whyloss.tables.table import Table, open_table

__all__ = ["Column", "Labels", "Table", "open_table"]
