"""TensorBoard event files, written without torch and flushed as they come."""

from __future__ import annotations

import os
import threading
import time
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rrae_gpu.formats import pictures
from rrae_gpu.formats.files import writing


class Board:
    """TensorBoard drops points whose step goes backward, so each tag's steps must come in order."""

    def __init__(self, folder: Path) -> None:
        self.path, self.lock = folder / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}", threading.Lock()
        self._write([Event(wall_time=time.time(), file_version="brain.Event:2")])

    def _write(self, events: list[Event]) -> None:
        with self.lock, writing(self.path), self.path.open("ab") as file:
            records = RecordWriter(file)
            for event in events:
                records.write(event.SerializeToString())

    def scalars(self, rows: dict[int, dict[str, float]]) -> None:
        """Values by tag, for each step."""
        now = time.time()
        summaries = {s: [Summary.Value(tag=t, simple_value=v) for t, v in row.items()] for s, row in rows.items()}
        self._write(
            [Event(wall_time=now, step=step, summary=Summary(value=values)) for step, values in summaries.items()]
        )

    def image(self, tag: str, pixels: np.ndarray, step: int) -> None:
        image = Summary.Image(height=len(pixels), width=pixels.shape[1], encoded_image_string=pictures.png(pixels))
        self._write(
            [Event(wall_time=time.time(), step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))]
        )
