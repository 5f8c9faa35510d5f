"""What a command by tag would act on."""

from collections import Counter


async def counted(api, tag):
    found = await api.get(f"/api/tags/{tag}")
    assert found["complete"]
    return +Counter(found["timers"])


async def test_finished_timers_do_not_hide_the_live_ones(any_api, monkeypatch):
    api = any_api
    monkeypatch.setattr("nsq_scheduler.queries.timers.WINDOW", 3)
    await api.apply(*(api.start(f"{kind}{n}", tags=["t"]) for kind in "ab" for n in range(7)))
    await api.apply(*({"type": "cancel", "id": f"a{n}"} for n in range(7)), api.start("b-other"))
    assert await counted(api, "t") == {"cancelled": 7, "scheduled": 7}
    for query, count in (("", 15), ("prefix=b", 8), ("prefix=b&tag=t", 7), ("state=cancelled", 7)):
        assert (await api.get(f"/api/timers?count=true&limit=1&{query}"))["count"] == count

    monkeypatch.setattr("nsq_scheduler.web.api.tags.COUNT_FOR_SECONDS", 0)
    assert not (await api.get("/api/tags/t"))["complete"]


async def test_the_count_is_true_before_the_walk(api, monkeypatch):
    async def stand_still(*_):
        return None

    monkeypatch.setattr("nsq_scheduler.engine.upkeep.tag_walker.TagWalker.step", stand_still)
    await api.apply(api.start("a", tags=["t"]), api.start("b", tags=["t", "u"]))
    await api.apply({"type": "pause", "tag": "t"}, {"type": "cancel", "tag": "u"})
    assert await counted(api, "t") == {"paused": 1, "cancelled": 1}


async def test_pauses_that_the_tag_did_not_make_are_named(any_api, monkeypatch):
    api = any_api
    monkeypatch.setattr("nsq_scheduler.queries.timers.STEP", 2)
    monkeypatch.setattr("nsq_scheduler.queries.timers.PAUSES_ON_A_PAGE", 1)

    def pause(**subject):
        return {"type": "pause", "by": "kim", "reason": "disputed"} | subject

    names = ("after", "before", "busy", "lifted", "plain")
    for command in (
        *(api.start(name, tags=["t"]) for name in names),
        api.start("born", tags=["t"], paused=True),
        api.start("other", tags=["t", "u"]),
        *(pause(id="before"), pause(tag="u"), pause(id="lifted")),
        *({"type": "resume", "id": "lifted"}, pause(tag="t"), pause(id="after")),
    ):
        await api.apply(command)
    await api.apply(*({"type": "modify", "id": "busy", "note": str(n)} for n in range(45)))

    found, cursor = [], ""
    while cursor is not None:
        page = await api.get(f"/api/tags/t/pauses?cursor={cursor}")
        found, cursor = found + page["pauses"], page["cursor"]
    assert [(each["id"], each["by"], each["reason"], each["tag"]) for each in found] == [
        ("after", "kim", "disputed", None),
        ("before", "kim", "disputed", None),
        ("born", None, None, None),
        ("other", "kim", "disputed", "u"),
    ]
