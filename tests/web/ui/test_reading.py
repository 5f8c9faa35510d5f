"""Reading a script's output while the list around it changes."""

from playwright.async_api import expect

SCRIPT = r"""#!/bin/sh
seq 1 2000
printf 'half\rwhole\n\033[1;31mno disk\033[0m\033[K <b>\n'
exit 1
"""


async def test_output_opens_at_its_end_and_keeps_its_place(start_api, user, tmp_path):
    (tmp_path / "job").write_text(SCRIPT)
    (tmp_path / "job").chmod(0o755)
    api, page = await start_api(scripts_dir=tmp_path), user.page

    async def fail(name):
        await api.apply(api.start(name, {"after": 0}, action={"type": "script", "name": "job"}))
        await api.until_state(name, "failed")

    await fail("first")
    await page.goto(f"{api.url}/#/runs?state=failed")
    await page.locator("summary").click()
    output = page.locator("[open] .output")
    await page.evaluate("scrollTo(0, 10_000)")
    await expect(output.locator(".red.bold")).to_be_in_viewport()
    assert (await output.inner_text()).endswith("2000\nwhole\nno disk <b>\n")

    await output.evaluate("output => output.scrollBy(0, -500)")
    await fail("second")
    await api.ok("POST", "/api/runs/dismiss", {"timer": "first"})
    await expect(page.locator("summary .id")).to_have_text(["second", "first"])
    await expect(page.locator("li.left")).to_have_count(1)
    assert await output.evaluate("output => output.scrollTop") == -500
