"""Every kind of standard errors, by what users give as `cov`.

A kind is a subclass of `sandwich.Sandwich`, in a file of its own.
"""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.inference.clustered import Clustered
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.model.options import RobustErrors
from truefit.model.serial_errors import DriscollKraay, NeweyWest, SerialErrors

Cov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"] | NeweyWest | DriscollKraay

BY_NAME: Mapping[str, RobustErrors | None] = {
    "classical": None,
    "HC0": Heteroskedastic("HC0"),
    "HC1": Heteroskedastic("HC1"),
    "HC2": Heteroskedastic("HC2"),
    "HC3": Heteroskedastic("HC3"),
}
WITH_CLUSTERS: Mapping[str, RobustErrors] = {
    "classical": Clustered("HC1"),
    "HC0": Clustered("HC0"),
    "HC1": Clustered("HC1"),
}


def errors_named(cov: Cov, is_clustered: bool) -> RobustErrors | None:
    """None stands for the classical errors."""
    for kind in NeweyWest, DriscollKraay:
        if cov is kind or (isinstance(cov, str) and cov == kind.__name__):
            raise Error(f"cov needs a call, such as truefit.{kind.__name__}(4).")
    if not isinstance(cov, SerialErrors):
        check_choice("cov", cov, tuple(BY_NAME))
    if is_clustered and cov not in WITH_CLUSTERS:
        raise Error(f"Clustered errors take cov='HC0' or 'HC1' (the default), not {cov!r}.")
    if isinstance(cov, SerialErrors):
        from truefit.inference.serial import serial_errors

        return serial_errors(cov)
    return WITH_CLUSTERS[cov] if is_clustered else BY_NAME[cov]
