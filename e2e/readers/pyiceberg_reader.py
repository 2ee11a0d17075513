"""Reads Iceberg tables with PyIceberg: one JSON request a line in, one JSON reply a line out."""

import base64
import contextlib
import datetime
import io
import json
import os
import sys
import traceback
import uuid
from typing import Any

from pyarrow import parquet
from pyiceberg.table import StaticTable
from pyiceberg.types import DecimalType, IcebergType, ListType, MapType, StructType, UUIDType


def plain(value: Any, kind: IcebergType) -> Any:
    if value is None:
        return None
    if isinstance(kind, StructType):
        return {field.name: plain(value[field.name], field.field_type) for field in kind.fields}
    if isinstance(kind, ListType):
        return [plain(element, kind.element_type) for element in value]
    if isinstance(kind, MapType):
        return {key: plain(each, kind.value_type) for key, each in value}
    if isinstance(kind, UUIDType):
        return str(uuid.UUID(bytes=value) if isinstance(value, bytes) else value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and value - value != 0:
        return json.dumps(value)
    if isinstance(kind, DecimalType):
        return format(value, "f") if kind.scale else int(value)
    return value


def read(request: dict[str, str]) -> dict[str, Any]:
    properties = {
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "s3.region": os.environ["AWS_REGION"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    table = StaticTable.from_metadata(request["metadata"], properties)
    scan = table.scan(row_filter=request["filter"]) if request.get("filter") else table.scan()
    kind = table.schema().as_struct()
    if request.get("through") == "files":
        parts = [parquet.read_table(table.io.new_input(task.file.file_path).open()) for task in scan.plan_files()]
    else:
        parts = [scan.to_arrow()]
    return {
        "rows": [plain(row, kind) for part in parts for row in part.to_pylist()],
        "files": len(list(scan.plan_files())),
        "summaries": [snapshot.summary.additional_properties for snapshot in table.snapshots()],
        "statistics": len(table.metadata.partition_statistics),
    }


def run(code: str) -> dict[str, Any]:
    """Runs a user's program, and gives back what it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        exec(code, {})
    return {"text": printed.getvalue()}


for line in sys.stdin:
    try:
        request = json.loads(line)
        reply = run(request["code"]) if "code" in request else read(request)
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
