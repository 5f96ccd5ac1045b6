"""Parameters as the run form shows them."""

from typing import Annotated, Any

from pydantic import Field


def labelled(title: str, description: str, **checks: Any) -> Any:
    """Prefect overwrites a field's `title` with the parameter's name, but leaves the extra keys alone."""
    return Field(description=description, json_schema_extra={"title": title}, **checks)


# The form shows each side of a union as a tab, under its title.
Default = Annotated[None, Field(title="Default")]
Number = Annotated[int, Field(title="Number")]
Workspace = Annotated[
    str, labelled("Workspace", "The full path of the folder that holds apexflow.toml, as the worker sees it.")
]
OnlyIfNew = Annotated[
    bool,
    labelled(
        "Only if something is new",
        "End at once if no trace, task or setting has changed. A scheduled run always does.",
    ),
]
