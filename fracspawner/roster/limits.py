"""The bounds on a class list, which every way of reading one shares."""

from fracspawner.errors import UserError

MAX_BYTES = 10 * 1024 * 1024
MAX_ROWS = 50_000
# Headings are looked for in this many rows. They and the titles above them are not counted.
HEAD_ROWS = 100
# Who a student is comes before their grades, so columns past this one are not read.
MAX_COLUMNS = 256


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise UserError(
            "The class list is larger than 10 MB. Delete its grade columns, or split it."
        )


def check_rows(count: int, *, with_head: bool = False) -> None:
    if count > MAX_ROWS + (HEAD_ROWS if with_head else 0):
        raise UserError(f"The class list has more than {MAX_ROWS:,} rows. Split it.")
