import re
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

HOSTILE = "o'<img src=x onerror=alert(1)>"
POOL = "sample1llllllllllllllllllllllllllllllll04ey7k"


def visit(page, path, **params):
    page.goto("about:blank")
    page.goto(f"/#/{path}?{urlencode(params, doseq=True)}")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def first_cells(page):
    return page.locator("main tbody td:first-child")


def turn(page, key):
    """Returns the players of the page that the key leads to."""
    before = first_cells(page).first.inner_text()
    page.keyboard.press(key)
    expect(first_cells(page).first).not_to_have_text(before)
    return first_cells(page).all_inner_texts()


def test_the_token_leaves_the_address_and_serves_new_tabs(page, url):
    assert page.url == f"{url}/#/search"
    assert not page.context.cookies()
    tab = page.context.new_page()
    tab.goto("/?token=forged#/table?name=bank_supply")
    expect(tab.locator("main tbody")).to_contain_text("usample")


def test_a_browser_without_the_token_sees_no_data_until_it_opens_the_private_file(chromium, links, url):
    page = chromium.new_page()
    page.goto(url)
    expect(page.get_by_role("alert")).to_contain_text("Open the link")
    assert Path(links[1].removeprefix("file://")).stat().st_mode & 0o777 == 0o600
    page.goto(links[1], wait_until="commit")
    expect(page.locator("main dl")).to_contain_text("Height1000")
    assert page.url == f"{url}/"
    page.close()


def test_the_overview(page):
    visit(page, "")
    expect(page.locator("main dl")).to_contain_text(re.compile("Height1000VerifiedYes"))
    expect(page.get_by_role("row", name="bank_balances")).to_contain_text("151")
    page.get_by_role("row", name="guestbook").get_by_role("link", name="4").wait_for()
    expect(page.locator("nav summary")).to_contain_text("tables that are empty")


def test_a_table_that_was_not_read_says_why(page):
    visit(page, "")
    expect(page.locator("main")).to_contain_text(re.compile("Not read: notes: .*`guestbok`"))
    page.locator("nav").get_by_role("link", name="notes", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("notes was not read: .*`guestbok`"))
    visit(page, "search", q="nothing")
    expect(page.locator("main")).to_contain_text("not searched: notes.")


def test_pages_have_each_row_once_in_any_order(page):
    points = {f"p{n:03}": None if n % 2 else 10**30 + n % 7 for n in range(118)} | {"ada": 7, HOSTILE: 1}
    for sort in ("points", "-points"):
        visit(page, "table", name="scores", sort=sort)
        pages = [first_cells(page).all_inner_texts(), turn(page, "n"), turn(page, "n")]
        expect(page.locator("#next")).to_have_count(0)
        assert [turn(page, "p"), turn(page, "p")] == [pages[1], pages[0]]
        players = [player for rows in pages for player in rows]
        assert sorted(players) == sorted(points)
        known = [(points[player], player) for player in players if points[player]]
        assert known == sorted(known, reverse=sort == "-points")


def test_filtering_and_sorting_are_exact_and_in_the_link(page):
    visit(page, "table", name="bank_balances")
    page.get_by_label("Column").select_option("denom")
    page.get_by_label("Value").fill("usample")
    page.keyboard.press("Enter")
    expect(page.locator("main tbody")).not_to_contain_text("agold")
    page.get_by_role("link", name="amount").click()
    expect(page.locator("main tbody tr").first).to_have_text(f"{POOL}usample7728290918072")
    page.reload()
    expect(first_cells(page).first).to_have_text(POOL)

    visit(page, "table", name="scores", filter=[f"points > {10**30 + 5}", "player contains p0"])
    expect(first_cells(page)).to_have_text([f"p{n:03}" for n in range(6, 100, 14)])
    visit(
        page,
        "table",
        name="staking_validators",
        filter='description contains "moniker": "Alder"',
        sort="-unbonding_time",
    )
    expect(first_cells(page)).to_have_count(1)
    visit(page, "table", name="raw_entries", filter="store = guestbook")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("main dl")).to_contain_text("reason")


def test_a_table_as_it_was(page):
    visit(page, "table", name="scores", filter="player = ada")
    expect(page.locator("main tbody td").nth(1)).to_have_text("7")
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.locator("main")).to_contain_text("No row matches")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("main tbody td").nth(1)).to_have_text(str(10**30 + 5))
    page.locator("nav").get_by_role("link", name="bank_balances").click()
    expect(page.get_by_role("alert")).to_contain_text("height 2 of bank_balances is not recorded")
    visit(page, "search", q=POOL, at=2)
    expect(page.get_by_role("alert")).to_contain_text("could not be searched")
    visit(page, "search", q=POOL, at=5)
    expect(page.get_by_role("alert")).to_contain_text("height 5 is not recorded")


def test_a_rows_history(page):
    visit(page, "row", name="scores", key="ada")
    expect(page.locator("main tbody tr")).to_have_text(
        [
            "4Createdpoints7",
            "3Deleted",
            f"2points{10**30} → {10**30 + 5} (+5)stats.wins9007199254740993 → 9007199254740995",
            re.compile("^1As the history begins"),
        ]
    )
    page.get_by_role("img", name=f"points at heights 1 to 4: lowest 7, highest {10**30 + 5}").hover()
    expect(page.locator("figcaption")).to_contain_text(f"{10**30 + 5} from height 2")
    page.get_by_role("link", name="2", exact=True).click()
    expect(page.locator("main dl")).to_contain_text('"wins": 9007199254740995')
    expect(first_cells(page)).to_have_text(["3", "2", "1"])
    page.get_by_role("link", name="Newest").click()
    expect(first_cells(page)).to_have_count(4)


def test_searching_by_keyboard(page):
    visit(page, "")
    page.keyboard.press("/")
    page.keyboard.type(f"{POOL}\n")
    expect(page.locator("main")).to_contain_text("JSON is not searched")
    expect(page.locator("main h2")).to_contain_text(["auth_accounts", "bank_balances"])
    expect(page.locator("main")).to_contain_text("7728290918072")
    expect(page.locator("main")).not_to_contain_text("could not be searched")


def test_a_runs_timeline(page):
    visit(page, "workflows")
    expect(first_cells(page)).to_have_count(6)
    page.get_by_role("link", name="order-1001", exact=True).click()
    steps = page.locator(".steps details")
    expect(steps).to_have_text([re.compile(f"{step}COMPLETED") for step in ("price", "charge", "ChildShipment")])
    steps.filter(has_text="Child").locator("summary").click()
    steps.get_by_role("link", name="order-1001-shipment").click()
    page.get_by_role("link", name=re.compile("^order-1001 ")).click()
    steps.filter(has_text="charge").locator("summary").click()
    expect(steps.locator(".payload").first).to_contain_text(
        re.compile('"Ada".*Layersbinary/encrypted.*Keysample', re.S)
    )


def test_an_open_run_with_a_timer_a_signal_and_no_key(page):
    visit(page, "run", key=["default", "waiting", "run"])
    steps = page.locator(".steps details")
    expect(steps).to_have_text(["TimernapFIRED1 s", "Signalwake", "TimerlongSTARTEDopen"])
    steps.nth(1).locator("summary").click()
    expect(steps.locator(".payload")).to_contain_text(re.compile("keyring lacks it.*binary/encrypted.*sha256:", re.S))


def test_the_console(page):
    visit(page, "sql", q="select sum(amount) as total, '=1' as text from bank_balances where denom = 'agold'")
    expect(page.locator("main table")).to_have_count(0)
    page.keyboard.press("Control+Enter")
    expect(first_cells(page)).to_have_text("3072104453753153105011094")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text() == "total,text\n3072104453753153105011094,'=1\n"
    page.get_by_label("Query").fill("select nonsense")
    page.reload()
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("nonsense")


def test_text_stays_text_and_links_stay_values(page):
    visit(page, "search", q=HOSTILE)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("main dl")).to_contain_text("<script>alert(2)</script>\\u202eevil")
    expect(page.locator("main img, main script")).to_have_count(0)
    for path, params, problem in [
        ("table", {"name": "scores", "filter": "points = 1 or true"}, "holds a number"),
        ("table", {"name": "scores", "sort": "1; select"}, "no column"),
        ("table", {"name": "scores", "after": "[1]"}, "names no page"),
        ("table", {"name": "scores", "at": "x"}, "not a height"),
        ("row", {"name": "nothing"}, "no table"),
        ("constructor", {}, "no such page"),
    ]:
        visit(page, path, **params)
        expect(page.get_by_role("alert")).to_contain_text(problem)


def test_dark_follows_the_system_until_it_is_switched(page):
    page.emulate_media(color_scheme="dark")
    visit(page, "table", name="staking_validators")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_label("Switch between light and dark").click()
    expect(first_cells(page).first).to_be_visible()
