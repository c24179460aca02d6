"""Options that commands in several files take."""

from pathlib import Path
from typing import Annotated

import typer

DataDir = Annotated[
    Path | None, typer.Option(help="Where data is kept.  [default: FLYERKIT_DATA_DIR or ./flyerkit-data]")
]
Incomplete = Annotated[bool, typer.Option("--incomplete", help="Go on although some files are missing.")]
