"""A recurrence rule on its way through the command line, a file and the store."""

PASTED = "DTSTART;TZID=America/Chicago:20900228T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2"


def test_a_rule_is_started_changed_applied_and_fired(cli, scheduler, tmp_path):
    cli("start pay --publish out --text hi --rrule FREQ=DAILY --start-at 2089-01-01T00:00Z")
    cli("modify pay --rrule", PASTED)
    assert "rrule FREQ=WEEKLY;INTERVAL=2" in cli("list").stdout

    file = tmp_path / "timers.yaml"
    file.write_text(
        "- id: pay\n"
        "  action: {type: publish, topic: out, text: hi}\n"
        "  schedule:\n"
        "    rrule: |\n"
        "      DTSTART;TZID=America/Chicago:20900228T090000\n"
        "      RRULE:FREQ=WEEKLY;INTERVAL=2\n"
    )
    version = cli.json("show pay")["version"]
    cli("apply", file)
    assert cli.json("show pay")["version"] == version

    assert len(scheduler.advance_to("2090-03-14T14:00:01Z")) == 2
    assert cli.json("show pay")["next_at"] == "2090-03-28T14:00:00.000Z"


def test_a_window_is_set_changed_and_removed(cli):
    cli("start sms --publish out --text hi --cron @daily --start-at 2090-01-01 --window 8-21")
    assert cli.json("show sms")["next_at"] == "2090-01-01T08:00:00.000Z"
    cli("modify sms --window 00:00-06:00 --window-roll skip")
    cli("modify sms --window 22:00-06:00")
    assert cli.json("show sms")["schedule"]["window"] == {"hours": "22:00-06:00", "roll": "skip"}
    cli("modify sms --window", "")
    assert "window" not in cli.json("show sms")["schedule"]
