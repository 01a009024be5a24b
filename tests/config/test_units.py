import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenonce.config.units import parse_count, parse_minutes, parse_share, parse_size


@pytest.mark.parametrize(
    "parse, forms, value",
    [
        (parse_size, ["256MB", "256 mb", "256M", "0.256GB", 256000000, "2.56e8"], 256 * 10**6),
        (parse_size, ["64KiB", "65,536", "65 536", "65_536 B"], 65536),
        (parse_count, ["2B", "2b", "2e9", 2e9, "2,000,000,000", "2000M"], 2 * 10**9),
        (parse_minutes, ["20h", "20:00:00", "20 hours", 1200, "0-20", "19h60m", "1200:00"], 1200),
        (parse_minutes, ["30:00", "30", "30m", "0.5h", "00:29:01"], 30),
        (parse_minutes, ["1-12:00:00", "1d12h", "1-12:00"], 2160),
        (parse_share, ["1%", "1 %", 0.01, "1e-2"], 0.01),
    ],
)
def test_forms_that_mean_the_same(parse, forms, value):
    assert [parse(form) for form in forms] == [value] * len(forms)


@pytest.mark.parametrize(
    "parse, value",
    [
        (parse_size, "1,5GB"),
        (parse_size, "big"),
        (parse_count, 2.5),
        (parse_count, -1),
        (parse_count, True),
        (parse_minutes, "soon"),
        (parse_minutes, 0),
        (parse_share, 5),
        (parse_share, "0,1"),
        (parse_share, "nan"),
    ],
)
def test_what_is_ambiguous_or_meaningless_is_refused(parse, value):
    with pytest.raises(ValueError, match="should be"):
        parse(value)


@given(st.integers(0, 30), st.integers(0, 23), st.integers(1, 59))
def test_slurms_form_and_the_form_with_units_agree(days, hours, minutes):
    expected = (days * 24 + hours) * 60 + minutes
    assert (
        parse_minutes(f"{days}-{hours:02}:{minutes:02}:00") == parse_minutes(f"{days}d {hours}h {minutes}m") == expected
    )
