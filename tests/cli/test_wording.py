import pytest

from truefit.cli.wording import for_command


@pytest.mark.parametrize(
    ("message", "typed"),
    [
        ("batch_size must be 1 or more.", "--batch-size must be 1 or more."),
        ("The option sheet does not apply.", "The option --sheet does not apply."),
        ("With learning_rate=100.0. Use less.", "With --learning-rate 100.0. Use less."),
        ("No positive=True. Use solver='direct'.", "No --positive. Use --solver direct."),
        ("Give header=False (--no-header).", "Give --no-header."),
        ("Give skip=[2] (--skip 2,).", "Give --skip 2,."),
        ("Give date_format=\"%d %m\" (--date-format '%d %m').", "Give --date-format '%d %m'."),
        ("Give date_format (--date-format).", "Give --date-format."),
        ("Name it in text= (--text).", "Name it in --text."),
        ("Give missing=['*', '-9'] (--missing).", "Give --missing '*' --missing=-9."),
        ("Give missing=[].", "Give --missing ''."),
        ("Dask's rows=3, as 'x' says.", "Dask's --rows 3, as 'x' says."),
    ],
)
def test_options_are_named_as_they_are_typed(message, typed):
    assert for_command(message) == typed


@pytest.mark.parametrize(
    "message",
    [
        "In column 'rows=3', \"it's seed=1\" is not a number.",
        "'the option text' has no rows.",
        "Call fit.predict_interval(level=0.9).",
        "There is no column 'z'.\n  y ~ z + rows=3\n      ^",
    ],
)
def test_the_users_own_words_stay(message):
    assert for_command(message) == message
