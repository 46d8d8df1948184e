"""Well positions on standard microplates."""

import string

WELL_METADATA_KEY = "plate_well"
COLUMN_COUNT_BY_PLATE_SIZE = {6: 3, 12: 4, 24: 6, 48: 8, 96: 12, 384: 24}


def format_well(index: int, plate_size: int) -> str:
    """Return the position of the well at the row-major `index`: A1, A2, and so on."""
    row, column = divmod(index, COLUMN_COUNT_BY_PLATE_SIZE[plate_size])
    return f"{string.ascii_uppercase[row]}{column + 1}"
