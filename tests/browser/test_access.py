"""Signing in and out, what each kind of session sees, and pages that are not the relay's own."""

import http.client
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Machine, Refused
from playwright.sync_api import expect


@contextmanager
def serving(answer):
    """A server on another port of the relay's host. `answer` turns a request into a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_link_signs_one_browser_in_until_it_signs_out(relay, machine, browse):
    expect(browse(relay.url).get_by_role("heading")).to_have_text("Sign in to Hive")
    link = machine.sign_in_link()
    page = browse(link)
    expect(page.locator(".crumb")).to_have_text(machine.vault)
    page.get_by_role("link", name="Hive", exact=True).click()
    expect(page.locator(".vault h2")).to_have_text([machine.vault])
    assert "code" not in page.url and page.evaluate("document.cookie") == ""
    expect(page.get_by_role("link", name="Access")).to_have_count(0)
    expect(browse(link).get_by_role("heading")).to_have_text("This link no longer works")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Your session has ended")).to_be_visible()
    assert page.context.cookies() == []


def test_an_admin_invites_a_machine_messages_it_and_revokes_it(relay, browse):
    page = browse(relay.cli("dashboard") + "#/access")
    page.get_by_label("Vault", exact=True).fill("Not A Name")
    page.get_by_role("button", name="Create invite").click()
    expect(page.get_by_role("alert")).to_contain_text("a vault name is")
    page.get_by_label("Vault", exact=True).fill("invited")
    page.get_by_role("button", name="Create invite").click()
    guest = Machine(relay, "invited", "guest", page.locator(".command code").inner_text().split()[-1])

    guests_page = browse(guest.sign_in_link() + "#/vaults/invited/log")
    writing = browse(relay.cli("dashboard") + "#/vaults/invited/log?to=@guest")
    writing.get_by_role("textbox", name="Message").fill("Welcome")
    writing.get_by_role("button", name="Send").click()
    expect(guests_page.locator(".entry")).to_contain_text("@hive/admin→@guest")

    page.get_by_role("button", name="Revoke guest").click()
    page.keyboard.press("Escape")
    assert len(guest.log()) == 1
    page.get_by_role("button", name="Revoke guest").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Revoked guest.")).to_be_visible()
    with pytest.raises(Refused, match="machine_revoked"):
        guest.log()
    expect(guests_page.get_by_role("heading", name="Your session has ended")).to_be_visible()


def test_a_read_only_session_reads_and_is_offered_no_way_to_send(relay, machine, browse):
    machine.send("w", "Visible")
    page = browse(relay.cli("dashboard", "--vault", machine.vault) + f"#/vaults/{machine.vault}/log")
    expect(page.locator(".prose")).to_have_text("Visible")
    expect(page.locator("form, .entry button")).to_have_count(0)
    page.goto(f"{relay.url}/dashboard/#/vaults/default/workers")
    expect(page.get_by_role("alert")).to_contain_text("No such vault")


def test_a_page_on_another_port_cannot_write_with_the_cookie(relay, machine, visit):
    page = visit("log")
    entries = f"{relay.url}/v1/vaults/{machine.vault}/entries"
    post = """([url, options]) => fetch(url, {method: "POST", credentials: "include", ...options}).then(() => "sent", () => "blocked")"""
    body = '{"entries": [{"key": "k", "worker": "w", "body": "forged"}]}'
    with serving(lambda _: (200, [("Content-Type", "text/html")], b"<title>Elsewhere</title>")) as elsewhere:
        page.goto(elsewhere)
        with page.expect_response(entries) as answer:
            page.evaluate(post, [entries, {"body": body, "mode": "no-cors"}])
        # 403 and not 401: the browser did send the cookie.
        assert answer.value.status == 403
        assert page.evaluate(post, [entries, {"body": body, "headers": {"hive-dashboard": "1"}}]) == "blocked"
    assert machine.log() == []


def test_everything_works_under_a_proxys_path_prefix(relay, machine, browse):
    strays = []

    def forward(request):
        if not request.path.startswith("/tools/hive/"):
            strays.append(request.path)
            return 404, [], b""
        upstream = http.client.HTTPConnection(relay.url.removeprefix("http://"))
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        upstream.request(request.command, request.path.removeprefix("/tools/hive"), body, dict(request.headers))
        answer = upstream.getresponse()
        return answer.status, answer.getheaders(), answer.read()

    with serving(forward) as proxy:
        page = browse(
            machine.sign_in_link().replace(relay.url, f"{proxy}/tools/hive") + f"#/vaults/{machine.vault}/log"
        )
        page.get_by_role("textbox", name="Message").fill("Through the proxy")
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".prose")).to_have_text("Through the proxy")
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/tools/hive"]
    assert strays == []
