"""Tables and fitted objects as the content of files, which a `Folder` can keep anywhere."""

import json

import numpy as np
import pandas as pd

from cnvlib._store import columns

_OURS = b"cnvlib"


def table_to_bytes(frame: pd.DataFrame) -> bytes:
    """Return `frame` as an Arrow IPC file, with its index, types and `attrs`."""
    import pyarrow as pa

    flat, ways = frame.copy(deep=False), {}
    flat.attrs = {}
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        if pd.api.types.infer_dtype(frame[name]) not in ("string", "boolean", "empty"):
            encoded, ways[name] = columns.encode(frame[name].to_numpy())
            flat[name] = encoded.astype(object)
    notes = {
        "attrs": frame.attrs,
        "text": ways,
        "objects": [name for name, column in frame.items() if _labels(column).dtype == object],
        "object_index": frame.index.dtype == object,
    }
    table = pa.Table.from_pandas(flat, nthreads=1)
    metadata = {**table.schema.metadata, _OURS: json.dumps(notes, default=columns.plain)}
    table, file = table.replace_schema_metadata(metadata), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        # One batch even for no rows: the categories are written with it.
        arrays = [column.combine_chunks() for column in table.columns]
        writer.write_batch(pa.record_batch(arrays, schema=table.schema))
    return bytes(file.getvalue())


def _labels(column: pd.Series) -> pd.Series | pd.Index:
    return column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column


def table_from_bytes(content: bytes) -> pd.DataFrame:
    """Undo `table_to_bytes`."""
    import pyarrow as pa

    table = pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    notes, frame = json.loads(table.schema.metadata[_OURS]), table.to_pandas(use_threads=False)
    # Arrow has one type for text, where pandas has two.
    for name in notes["objects"]:
        if isinstance((column := frame[name]).dtype, pd.CategoricalDtype):
            kind = pd.CategoricalDtype(column.cat.categories.astype(object), column.cat.ordered)
            frame[name] = pd.Categorical.from_codes(column.cat.codes, dtype=kind)
        else:
            values = table[name].to_numpy().astype(object)
            frame[name] = pd.Series(
                columns.decode(values, notes["text"].get(name)), frame.index, object
            )
    if notes["object_index"] and frame.index.nlevels == 1:
        frame.index = frame.index.astype(object)
    frame.attrs = notes["attrs"]
    return frame
