"""The requests that the page sends. Each carries all that its answer depends on."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from rrae_gpu.explorer.setups import Values

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class More(Query):
    job: int


class Setup(Query):
    values: Values
    compares: bool = False  # with the surrogate's stress
    case: str | None = None  # whose stress is shown; if None, the largest of all


class Latent(Setup):
    point: tuple[Coordinate, Coordinate]


class Inverse(Setup):
    qoi: Literal["compliance", "peak-stress"]
    value: float


class Drawing(Setup):
    density: str


class Download(Drawing):
    extension: Literal["png", "svg", "dxf", "stl", "npz", "vtu", "toml", "html"]
