"""Commands for one timer, and what stamp order makes of them."""

SCHEDULES = [{"after": "1h"}, {"after": "2h"}, {"every": "1h"}, {"at": "2100-01-01T00:00:00.000Z"}]
KINDS = ["start", "start", "schedule", "action", "both", "cancel"]


def command(kind, place, schedule, tags):
    action = {"type": "publish", "topic": "out", "message": place}
    return {
        "start": {"type": "start", "schedule": schedule, "action": action, "tags": tags},
        "schedule": {"type": "modify", "schedule": schedule},
        "action": {"type": "modify", "action": action},
        "both": {"type": "modify", "schedule": schedule, "action": action},
        "cancel": {"type": "cancel"},
        "cancel tag": {"type": "cancel", "tag": "t"},
    }[kind]


def in_stamp_order(history):
    """The schedule and message of the live timer, or None. It shares nothing with the merge."""
    timer = None
    for each in history:
        if each["type"] == "start":
            timer = dict(each)
        elif each["type"] == "modify":
            timer = timer and timer | each
        elif timer and ("tag" not in each or timer["tags"]):
            timer = None
    return timer and (timer["schedule"], timer["action"]["message"])
