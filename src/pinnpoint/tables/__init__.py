"""Files of numbers to clean columns, and back."""

from pinnpoint.tables.files import write_atomically
from pinnpoint.tables.reference import Reference, read_reference
from pinnpoint.tables.table import Table, read_table
from pinnpoint.tables.writing import write_table

__all__ = ["Reference", "Table", "read_reference", "read_table", "write_atomically", "write_table"]
