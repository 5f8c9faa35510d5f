import pytest


def test_local_and_utc_times_across_a_clock_change(offline):
    line = "preview '0 9 * * 1-5' --timezone Europe/Berlin --from '2027-03-25 09:00'"
    description, _, heading, *rows = offline(line).stdout.splitlines()
    assert "09:00" in description and "Europe/Berlin" in description
    assert heading.split() == ["Europe/Berlin", "UTC"]
    assert len(rows) == 5
    assert rows[:2] == [
        "Fri 2027-03-26 09:00:00 +01:00  Fri 2027-03-26 08:00:00",
        "Mon 2027-03-29 09:00:00 +02:00  Mon 2027-03-29 07:00:00",
    ]


@pytest.mark.parametrize(
    "schedule",
    [
        "'0 9 31 * *' --short-months last --roll previous",
        """'{"cron": "0 9 31 * *", "short_months": "last"}' --roll previous""",
    ],
)
def test_flags_and_json(offline, schedule):
    shown = offline.json(f"preview {schedule} --from 2027-01-01T00:00Z -n 2")
    assert shown["next"] == ["2027-01-29T09:00:00.000Z", "2027-02-26T09:00:00.000Z"]


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("preview", 2, "say when"),
        ("preview 0 9 '*' '*' 1", 2, "in quotes"),
        ("preview '61 * * * *'", 1, "cron"),
        ("preview @daily --timezone Berlin", 1, "Europe/Berlin"),
        ("preview @daily --from 2027-01-01", 2, "no offset"),
    ],
)
def test_mistakes_get_a_cause(offline, line, code, words):
    assert words in offline(line, code=code).stderr


def test_a_rule_and_the_days_that_it_rolled_over(offline):
    line = "preview 'FREQ=YEARLY' --start-at 2027-12-24T09:00Z --holidays SE,NYSE"
    line += " --from 2027-01-01T00:00Z"
    *_, heading, row = offline(f"{line} -n 1").stdout.splitlines()
    assert heading.split() == ["Closed", "Why", "Moved", "to"]
    assert row.startswith("2027-12-24  Christmas") and row.endswith("2027-12-27")
    assert offline.json(f"{line} --open 2027-12-24")["next"][0] == "2027-12-24T09:00:00.000Z"
