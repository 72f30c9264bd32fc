"""Tables and notes for people to read."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from structsvm.escaping import visible

if TYPE_CHECKING:
    from structsvm.estimators.base import Estimator

#: A report, as it is printed with `--json`.
Json = dict[str, Any]


def results() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], n_left: int = 1) -> Table:
    """The first `n_left` columns are set flush left, and the rest flush right."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        result.add_column(visible(heading), justify="left" if index < n_left else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(visible, row))
    return result


def certificate(model: "Estimator") -> str:
    if model.certificate_.startswith("none"):
        return f"Certificate: {model.certificate_}."
    return (
        f"Certificate ({model.certificate_}): the optimum lies in [{model.dual_:.6g}, {model.primal_:.6g}], "
        f"a gap of {model.gap_:.2%}."
    )
