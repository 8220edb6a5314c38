import asyncio
import html
import os
import re
import shutil
import ssl
import subprocess

import httpx2

from memoryd.config.home import Home
from memoryd.config.token import rotate_token
from memoryd.connect.agents import load_connector
from memoryd.connect.plan import apply_rewrites
from memoryd.connect.setup import plan_connect
from memoryd.dashboard.actions import ACTIONS
from memoryd.dashboard.pages import PAGES
from memoryd.dashboard.signin import CODE_SECONDS, SESSION_SECONDS, SignIns
from tests.dashboard import shop
from tests.dashboard.sites import sign_in
from tests.support.requiring import require
from tests.support.service import Clock, turn, work_log

# It stands for a public address.
PUBLIC = "127.0.0.2"


async def test_a_code_buys_one_cookie_that_opens_only_the_dashboard(site):
    http, link = site.http, await site.link()
    entered = await http.get(link)
    cookie, *attributes = entered.headers["set-cookie"].split("; ")
    path = entered.headers["location"]
    assert set(attributes) == {"HttpOnly", "SameSite=strict", f"Path={path}"}
    assert re.fullmatch(r"/ui/[\w-]{16}/", path)
    assert site.token() not in link + cookie
    assert (await http.get(link)).status_code == 401
    assert "default-src 'none'" in (await http.get(path)).headers["content-security-policy"]
    assert (await http.get("/api/status", headers={"Cookie": cookie})).status_code == 401
    assert (await http.post("/api/ui/code", headers={"Cookie": cookie})).status_code == 401

    http.cookies.clear()
    for wrong in ({}, {"Cookie": "memoryd=wrong"}):
        for name in PAGES:
            assert (await http.get(path + name, headers=wrong)).status_code == 401
        for name in ACTIONS:
            assert (await http.post(path + name, headers=wrong)).status_code == 401
    assert "memoryd ui" in (await http.get("/ui")).text


async def test_a_new_token_or_signing_out_ends_a_session(site):
    path, _ = await sign_in(site)
    unused = await site.link()
    rotate_token(site.memory.home)
    assert (await site.http.get(path)).status_code == 401
    assert (await site.http.get(unused)).status_code == 401

    path, form = await sign_in(site)
    cookie = {"Cookie": f"memoryd={site.http.cookies.get('memoryd', path=path)}"}
    assert (await site.http.get(path, headers=cookie)).status_code == 200
    await site.http.post(path + "leave", data=form)
    assert (await site.http.get(path, headers=cookie)).status_code == 401


def test_codes_and_sessions_expire():
    clock = Clock()
    sign_ins = SignIns(clock)
    prompt, late = (sign_ins.invite("token").path.partition("=")[2] for _ in range(2))
    session = sign_ins.redeem(prompt)
    clock.now += CODE_SECONDS
    assert sign_ins.redeem(late) is None
    assert sign_ins.find(session.key, session.cookie).token == "token"
    clock.now += SESSION_SECONDS
    assert sign_ins.find(session.key, session.cookie) is None


async def test_only_the_dashboards_own_forms_act(site):
    path, form = await sign_in(site)
    fields = {"worker": "decay", "back": "//elsewhere"}
    other_port = {"Origin": "http://127.0.0.1:1"}
    for data, headers in [
        (fields, {}),
        (fields | {"form_secret": "é"}, {}),
        (fields | form, other_port),
    ]:
        assert (await site.http.post(path + "pause", data=data, headers=headers)).status_code == 403
    assert (await site.http.get(path + "pause", params=fields | form)).status_code == 404
    assert (await site.memory.call("status")).workers["decay"].state == "running"

    done = await site.http.post(path + "pause", data=fields | form)
    assert done.headers["location"] == path + "project"
    assert (await site.memory.call("status")).workers["decay"].state == "paused"


async def test_an_empty_store_has_pages_and_bad_input_names_its_cause(site):
    path, form = await sign_in(site)
    for name in (
        "project",
        "overview",
        "live",
        "search?query=x",
        "sessions",
        "memories",
        "changes",
        "context",
    ):
        assert (await site.http.get(path + name)).status_code == 200
    for name, status, cause in [
        ("item?id=m9", 404, "there is no memory m9"),
        ("forget", 400, "id"),
        ("timeline", 400, "session: Field required"),
        ("timeline?project=shop&session=s1&after=t1&before=t9", 400, "choose one of"),
        ("session?session=gone", 404, "no session gone"),
        ("sources?ids=x", 400, "an id is"),
        ("context?budget=lots", 400, "budget:"),
        ("context?agent=hal", 400, "agent:"),
        ("changes?before=x", 400, "before:"),
        ("string?string=ab", 400, "at least 3 characters"),
        ("memories?view=%ff", 400, "view:"),
        ("search?" + "a=b&" * 20, 400, "at most 16 fields"),
    ]:
        page = await site.http.get(path + name)
        assert page.status_code == status
        assert cause in re.search('role="alert">(.*)', page.text)[1]
    failed = await site.http.post(path + "edit", data=form | {"id": "m9", "text": "Long labour"})
    assert failed.status_code == 404
    assert "Long labour" in failed.text


async def test_long_lists_continue_on_a_next_page(site, monkeypatch):
    for size in ("TURNS", "MEMORIES"):
        monkeypatch.setattr(f"memoryd.dashboard.pages.{size}", 2)
    texts = ["Invoices round half to even.", "The logo is teal.", "Deploys happen on Fridays."]
    await site.memory.add(*(turn(n, text) for n, text in enumerate(texts)))
    for text in texts:
        await site.memory.remember(text)
    path, _ = await sign_in(site)
    for first, label, expected in [
        ("timeline?project=shop&session=s1", "Later turns", ["t1", "t2", "t3"]),
        ("memories", "Older memories", ["m3", "m2", "m1"]),
    ]:
        page = (await site.http.get(path + first)).text
        following = html.unescape(re.search(f'href="([^"]+)">{label}', page)[1])
        both = page + (await site.http.get(path + following)).text
        assert re.findall(r'<article .* id="([tm]\d)"', both) == expected


async def test_a_form_that_is_sent_twice_acts_once(site):
    await site.memory.remember("The logo is teal.")
    path, form = await sign_in(site)
    for action, fields in [
        (
            "edit",
            {"id": "m1", "seen": "current", "text": "The logo is plum.", "back": "item?id=m1"},
        ),
        ("add", {"project": "shop", "text": "Tabs are four wide."}),
        ("forget", {"id": "m3", "seen": "1 m3"}),
    ]:
        twice = [site.http.post(path + action, data=form | fields) for _ in range(2)]
        first, second = await asyncio.gather(*twice)
        assert first.status_code == second.status_code == 303
        assert first.headers["location"] == second.headers["location"]
    assert await site.memory.rows("memory", "id") == ["m1", "m2"]


async def crawl(http, path):
    """Every page that links lead to from the first, with the fragments that lines unfold to."""
    pages, waiting = {}, {"project", "live"}
    while waiting:
        page = await http.get(path + (address := waiting.pop()))
        assert page.status_code == 200, address
        pages[address] = page.text
        links = re.findall(r'(?:href|data-fetch)="([a-z][^"#]*)', page.text)
        # A page is the same whatever is marked in it.
        waiting |= {html.unescape(link).partition("&mark=")[0] for link in links} - set(pages)
        # Forgetting names where it came from, so there would be no end of these.
        waiting = {each for each in waiting if "back=" not in each or address == "project"}
    return pages


async def test_every_link_leads_to_a_page_on_each_store(each_store, site):
    await shop.fill(site.memory)
    await shop.hook(site.memory, "SessionStart", shop.SESSIONS[-1][0])
    path, form = await sign_in(site)
    pages = await crawl(site.http, path)
    reached = {address.partition("?")[0] for address in pages}
    assert reached == set(PAGES) - {"forget", "string", "search"}
    assert each_store in (await site.memory.call("status")).store.lower()
    assert "<mark>VAT</mark>" in (await site.http.get(path + "search?query=vat")).text
    end = await site.http.get(path + "timeline?project=shop&session=latest&before=end")
    assert "Fixed the totals" in end.text

    [rule] = (await site.memory.call("memories", view="rules")).memories
    retired = await site.http.post(path + "dismiss", data=form | {"id": rule.id, "seen": "current"})
    assert "Retired" in (await site.http.get(retired.headers["location"])).text
    assert shop.RULE not in await site.memory.context()


async def test_a_turn_that_is_marked_wrong_is_quoted_no_more(each_store, site):
    memory, claim = site.memory, "idempotent"
    await shop.fill(memory)
    lines = (await memory.call("context", project="shop")).blocks["recent-sessions"]
    [source] = {line.source for line in lines if claim in line.text}
    path, form = await sign_in(site)

    async def told(session):
        prompt = "Are the payment webhooks idempotent, and where is each event's id stored?"
        added = await shop.hook(memory, "UserPromptSubmit", session, prompt=prompt)
        return claim in await memory.context(), f"({source}, " in added

    await site.http.post(path + "doubt", data=form | {"id": source})
    assert await told("second") == (False, False)
    assert "uv run ruff check" in await memory.context()  # The same session ran that.
    assert source in [hit.id for hit in await memory.recall(claim, kinds=["turn"]) if hit.doubted]
    await site.http.post(path + "trust", data=form | {"id": source})
    assert await told("third") == (True, True)


async def test_a_work_log_need_not_hold_a_request(site):
    await site.memory.add(*work_log(3))
    await site.memory.wait()
    path, _ = await sign_in(site)
    assert "src/part_2.py" in (await site.http.get(path + "session?session=s1")).text


async def test_a_session_shows_what_was_asked_of_it(site):
    asked = "Customers abroad cannot pay, as the checkout form rejects postcodes with letters."
    edit = {"tool": "Edit", "call_id": "c1"}
    await site.memory.add(
        turn(1, asked),
        turn(2, "shop/address.py\nnew_string: pass", "tool", form="call", **edit),
        turn(3, "The file has been updated.", "tool", **edit),
        turn(4, "I relaxed the validation pattern in the address model.", "assistant"),
    )
    await site.memory.wait()
    path, _ = await sign_in(site)
    page = (await site.http.get(path + "session?session=s1")).text
    assert asked in page.partition("<h3>Asked</h3>")[2].partition("<h3>Done</h3>")[0]


async def test_a_read_only_token_reads_its_project_and_is_offered_no_change(site):
    memory = site.memory
    await shop.fill(memory)
    await memory.remember("The vault's code is in the safe.", "vault")
    made = await memory.call("create_token", name="guest", projects=["shop"], read_only=True)
    path, form = await sign_in(site, made.token)
    before = [await memory.rows(kind) for kind in ("memory", "access")]
    pages = await crawl(site.http, path)
    assert shop.RULE in pages["project"]
    everything = "".join(pages.values())
    assert set(re.findall(r'method="post" action="(\w+)"', everything)) == {"leave"}
    assert not re.search('vault|href="forget|id="agents"', everything)

    fields = {"id": "m1", "other": "m2", "text": "No.", "project": "shop"}
    fields |= {"worker": "decay", "string": "integer cents"}
    for action in (*ACTIONS, "string"):
        assert (await site.http.post(path + action, data=form | fields)).status_code == 403
    assert [await memory.rows(kind) for kind in ("memory", "access")] == before


async def test_after_a_sign_in_expires_nothing_is_shown_or_done(site):
    await site.memory.remember("The logo is teal.")
    path, form = await sign_in(site)
    site.memory.clock.now += SESSION_SECONDS
    for late in (
        await site.http.get(path + "memories"),
        await site.http.post(path + "edit", data=form | {"id": "m1", "text": "Long labour"}),
    ):
        assert late.status_code == 401
        assert "memoryd ui" in late.text
        assert "teal" not in late.text
    assert "Long labour" in late.text
    assert await site.memory.rows("memory", "text") == ["The logo is teal."]
    path, _ = await sign_in(site)
    assert "teal" in (await site.http.get(path + "memories")).text


async def test_only_a_browser_is_sent_from_the_daemons_address_to_the_dashboard(site):
    assert "memoryd ui" in (await site.http.get("/", headers={"Accept": "text/html"})).text
    assert (await site.http.get("/")).json()["error"]["code"] == "unauthorized"


def test_the_command_signs_in_over_tls_and_connected_agents_are_named(cli, start_daemon, tmp_path):
    require(shutil.which("openssl"), "openssl is not installed")
    assert "memoryd run" in cli("ui", "--print", check=False).stderr
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", f"subjectAltName=IP:{PUBLIC}", "-out", certificate, "-keyout", key]
    subprocess.run([*making.split(), *files], check=True, capture_output=True)
    server = {"HOST": PUBLIC, "PUBLIC_PORT": 0, "TLS_CERTIFICATE": certificate, "TLS_KEY": key}
    daemon = start_daemon(**{f"MEMORYD_SERVER__{name}": value for name, value in server.items()})
    apply_rewrites(Home.locate(), plan_connect(load_connector("codex"), os.environ))

    url = re.search(rf"https://{PUBLIC}:\d+", Home.locate().log_file.read_text())[0]
    remote = {"MEMORYD_URL": url, "MEMORYD_TOKEN": daemon.token, "SSL_CERT_FILE": certificate}
    link = daemon.cli("ui", "--print", **remote).stdout.strip()
    assert link.startswith(url)
    trusting = ssl.create_default_context(cafile=certificate)
    with httpx2.Client(verify=trusting, trust_env=False, follow_redirects=True, timeout=30) as http:
        page = http.get(link)
        assert "Secure" in page.history[0].headers["set-cookie"]
        assert re.search("Connected: .*codex", page.text)
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text))
        form |= {"project": "shop", "text": "The logo is teal.", "back": "project"}
        added = http.post(page.url.join("add"), data=form, headers={"Origin": url})
        assert (added.url.scheme, added.status_code) == ("https", 200)
        assert "<h1><bdi>shop</bdi></h1>" in added.text


def test_a_browser_is_given_a_private_file_and_not_the_link(daemon, tmp_path):
    browser, given = tmp_path / "browser", tmp_path / "arguments"
    browser.write_text(f'#!/bin/sh\necho "$@" > "{given}"\n')
    browser.chmod(0o700)
    link = daemon.cli("ui", BROWSER=browser).stdout.strip()
    file = Home.locate().sign_in_file
    assert given.read_text().strip() == file.as_uri()
    assert "code=" in link
    assert link in file.read_text()
    assert file.stat().st_mode & 0o077 == 0
