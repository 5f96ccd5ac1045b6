"""Records in a parquet file, with the values that they would have in JSON."""

from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from apexflow.core.errors import InputError
from apexflow.files.packed import check_expansion
from apexflow.files.reading import Records, Wanted
from apexflow.files.text import MAX_RECORD

BATCH_ROWS = 512


def read_parquet(path: Path, wanted: Wanted) -> Records:
    # Imported here because it is slow to load, and most files are text.
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            _check_sizes(path, file.metadata)
            rows = (
                dict(zip(batch.schema.names, values, strict=True))
                for batch in file.iter_batches(BATCH_ROWS, use_threads=False)
                for values in zip(*map(_json_values, batch.columns), strict=True)
            )
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except InputError:
        raise
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{path.name} cannot be read as parquet ({error}). Export it again.") from error


def _check_sizes(path: Path, metadata: Any) -> None:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    check_expansion(path, sum(group.total_byte_size for group in groups))
    if any(group.total_byte_size > MAX_RECORD * group.num_rows > 0 for group in groups):
        raise InputError(f"{path.name}: a record may have at most {MAX_RECORD:,} bytes. Shorten the longest.")


def _json_values(column: Any) -> Any:
    values = column.to_pylist(maps_as_pydicts="lossy")
    try:
        return to_jsonable_python(values)
    except ValueError:  # Bytes that are no text, such as a binary id.
        return to_jsonable_python(values, bytes_mode="hex")
