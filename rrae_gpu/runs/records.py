"""JSON files with a format version."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from rrae_gpu.errors import DamagedFileError
from rrae_gpu.formats.files import reading, write_bytes
from rrae_gpu.schema import FORMAT_VERSION, check_version


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format_version": FORMAT_VERSION} | content, indent=1, allow_nan=False).encode())


def read_json(path: Path, *required: str) -> dict[str, Any]:
    with reading(path):
        content = json.loads(path.read_bytes())
        check_version(content.pop("format_version"), path)
        if missing := [key for key in required if key not in content]:
            raise DamagedFileError(f"{path} is damaged: it has no '{missing[0]}'.")
        return content
