"""Options that `bisect commits` and `bisect releases` share."""

from typing import Annotated

from typer import Option

Metric = Annotated[
    str | None, Option("--metric", metavar="NAME", help="Follow a metric instead of an OOM.")
]
Fit = Annotated[
    list[str] | None,
    Option("--fit", metavar="KEY=VALUE", help="A setting at which both ends fit. Repeats."),
]
