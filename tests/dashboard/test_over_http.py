import html
import re

import httpx2

from memoryd.config.token import rotate_token
from memoryd.dashboard.actions import ACTIONS
from memoryd.dashboard.pages import PAGES
from memoryd.dashboard.signin import CODE_SECONDS, SESSION_SECONDS, SignIns
from tests.support.service import Clock, turn


async def sign_in(site):
    """The session's path, and the secret that its forms carry."""
    page = await site.http.get(await site.link(), follow_redirects=True)
    secret = re.search(r'name="form_secret" value="(.+?)"', page.text)[1]
    return page.url.path.removesuffix("overview"), {"form_secret": secret}


async def test_a_code_buys_one_cookie_that_opens_only_the_dashboard(site):
    http, link = site.http, await site.link()
    entered = await http.get(link)
    cookie, *attributes = entered.headers["set-cookie"].split("; ")
    path = entered.headers["location"].removesuffix("overview")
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
    assert done.headers["location"] == path + "overview"
    assert (await site.memory.call("status")).workers["decay"].state == "paused"


async def test_an_empty_store_has_pages_and_bad_input_names_its_cause(site):
    path, form = await sign_in(site)
    for name in ("overview", "search?query=x", "sessions", "memories", "context"):
        assert (await site.http.get(path + name)).status_code == 200
    for name, status, cause in [
        ("item?id=m9", 404, "there is no memory m9"),
        ("forget", 400, "id"),
        ("timeline", 400, "session: Field required"),
        ("context?budget=lots", 400, "budget:"),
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
        following = html.unescape(re.search(f'href="(.+)">{label}', page)[1])
        both = page + (await site.http.get(path + following)).text
        assert re.findall(r'<article .* id="([tm]\d)"', both) == expected


def test_the_command_prints_a_link_that_signs_in(cli, start_daemon):
    assert "memoryd run" in cli("ui", "--print", check=False).stderr
    link = start_daemon().cli("ui", "--print").stdout.strip()
    with httpx2.Client(trust_env=False, follow_redirects=True) as http:
        assert "<h1>Overview</h1>" in http.get(link).text
