"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

from kit.runtime.machine import Machine

Words = Annotated[
    str,
    Parameter(
        name="RECIPE|KEY=VALUE",
        help="Recipes, laid over `paper` from left to right, and single settings.",
    ),
]
Data = Annotated[str, Parameter(help="A shipped competition, or a competition's YAML file.")]
Json = Annotated[bool, Parameter(help="Print one JSON document.", show_default=False)]
Where = Annotated[Machine | None, Parameter(name="*", group="Where it runs")]
