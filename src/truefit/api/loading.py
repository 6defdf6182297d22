"""The call that opens a saved model."""

import os

from truefit.result import Fit
from truefit.storage.model_file import read_file


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote, in this release or an earlier one.

    Nothing in the file is run, so unlike a pickle it need not be trusted.

    Args:
        path: The model file.

    Returns:
        The fit, which predicts the same bits and prints the same summary as when it was saved.

    Raises:
        DataError: The file is not a model file, is damaged, is from a newer release, or is over
            1 GiB.
        OSError: The file cannot be read.

    Examples:
        >>> truefit.fit([1, 2, 3, 4], [3, 5, 7, 9]).save("line.json")
        >>> truefit.load("line.json").predict([10])
        array([21.])
    """
    return Fit(read_file(path))
