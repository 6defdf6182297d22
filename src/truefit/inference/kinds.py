"""Every kind of standard errors, by what users give as `cov`.

A kind is a subclass of `sandwich.Sandwich`, in a file of its own that a plain fit never imports.
"""

from typing import Literal, TypeAlias, get_args

from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.model.options import RobustErrors

Cov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]


def errors_named(cov: Cov, is_clustered: bool) -> RobustErrors | None:
    """None stands for the classical errors."""
    check_choice("cov", cov, get_args(Cov))
    if is_clustered:
        from truefit.inference.clustered import Clustered

        if cov in ("HC2", "HC3"):
            raise Error(f"Clustered errors take cov='HC0' or 'HC1' (the default), not {cov!r}.")
        return Clustered("HC0" if cov == "HC0" else "HC1")
    if cov != "classical":
        from truefit.inference.heteroskedastic import Heteroskedastic

        return Heteroskedastic(cov)
    return None
