import base64
import gzip
import hashlib
import random
import signal
import subprocess
import sys
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from web_server import closed_port

from tokenonce.config.errors import UserError
from tokenonce.stages.download.partial import Partial
from tokenonce.stages.download.transfer import Wanted, transfer
from tokenonce.stages.download.web import Unreachable, Web

DATA = random.Random(0).randbytes(400_000)
OTHER = random.Random(1).randbytes(400_000)
SHA256 = hashlib.sha256(DATA).hexdigest()
LOGIN = {"status": 200, "headers": {"Content-Type": "text/html"}, "body": b"\n<!DOCTYPE html>\n<title>Sign in</title>"}


@pytest.fixture
def waits():
    return []


@pytest.fixture
def get(store, waits):
    def get(*urls, timeout=30, **known):
        partial = Partial(store, "key")
        web = Web(lambda message: None, first_wait=1, timeout=timeout, sleep=waits.append)
        sha256 = transfer(web, Wanted(urls[0].partition("?")[0], list(urls), **known), partial)
        data = partial.path.read_bytes()
        partial.clear()
        assert sha256 == hashlib.sha256(data).hexdigest()
        return data

    return get


def test_a_download_cut_three_times_costs_its_size_and_three_bytes(server, get):
    assert get(server.add("/a", DATA, *[{"cut": 90_001}] * 3)) == DATA
    assert (len(server.requests), server.sent) == (4, len(DATA) + 3)


@given(
    faults=st.lists(
        st.one_of(st.builds(dict, cut=st.integers(0, 3000)), st.builds(dict, status=st.sampled_from([429, 500, 503]))),
        max_size=6,
    ),
    size=st.integers(0, 3000),
    ranges=st.booleans(),
    etags=st.booleans(),
    known=st.booleans(),
)
def test_any_run_of_faults_ends_with_the_right_bytes(server, get, faults, size, ranges, etags, known):
    server.ranges, server.etags = ranges, etags
    server.faults.clear()
    sha256 = hashlib.sha256(DATA[:size]).hexdigest() if known else None
    assert get(server.add("/a", DATA[:size], *faults), sha256=sha256) == DATA[:size]


def test_progress_renews_the_patience(server, get):
    assert get(server.add("/a", DATA, *[{"cut": 10_000}] * 30)) == DATA


def test_a_stalled_stream_times_out_and_resumes(server, get):
    assert get(server.add("/a", DATA, {"stall": 150_000}), timeout=0.5) == DATA
    assert server.requests[-1].headers["Range"] == "bytes=149999-"


@pytest.mark.parametrize("etags", [True, False])
@pytest.mark.parametrize("new", [OTHER, OTHER[:1000], OTHER + b"more"], ids=["same size", "shorter", "longer"])
def test_a_file_that_changes_is_never_spliced(server, get, new, etags):
    server.etags = etags
    assert get(server.add("/a", DATA, {"cut": 200_000, "then": lambda: server.add("/a", new)})) == new


def test_a_splice_that_fails_its_hash_is_fetched_afresh(server, get):
    url = server.add("/a", OTHER, {"cut": 200_000, "then": lambda: server.add("/a", DATA)})
    assert get(url, sha256=SHA256) == DATA


def test_waits_grow_until_it_gives_up_and_the_next_run_resumes(server, get, waits):
    url = server.add("/a", DATA, {"cut": 300_000}, *[{"status": 503}] * 7)
    with pytest.raises(UserError, match=r"after 8 tries: the server is failing \(503\). Run again"):
        get(url)
    assert waits == sorted(waits) and waits[0] <= 1 and 45 <= waits[-1] <= 60
    assert get(url) == DATA
    assert server.sent == len(DATA) + 1


@pytest.mark.parametrize("header", ["seconds", "date", "hub"])
def test_429_waits_as_long_as_asked(server, get, waits, header):
    headers = {
        "seconds": {"Retry-After": "170"},
        "date": {"Retry-After": formatdate(time.time() + 170, usegmt=True)},
        "hub": {"RateLimit": '"resolvers";r=0;t=170'},
    }[header]
    assert get(server.add("/a", DATA, {"status": 429, "headers": headers})) == DATA
    assert waits == [pytest.approx(170, abs=20)]


def test_a_wait_of_hours_is_reported(server, get):
    with pytest.raises(UserError, match=r"24\.0 hours"):
        get(server.add("/a", DATA, {"status": 429, "headers": {"Retry-After": "86400"}}))


def test_a_wrong_hash_is_named_and_nothing_stays(server, get, store):
    with pytest.raises(UserError, match=f"sha256 {hashlib.sha256(OTHER).hexdigest()}, but its hash should be {SHA256}"):
        get(server.add("/a", OTHER), sha256=SHA256)
    assert len(server.requests) == 1 and not list(store.root.glob("partial/*"))


@pytest.mark.parametrize(("status", "cure"), [(401, ".netrc"), (403, "expired"), (404, "spelling"), (407, "PROXY")])
def test_refusals_name_a_cure_and_no_secret(server, other_server, get, status, cure):
    url = other_server.add("/a", DATA, {"status": status}).replace("//", "//me:SECRET@") + "?Signature=SECRET"
    with pytest.raises(UserError, match=f"/a answered {status}: .*{cure}") as error:
        get(url)
    assert "SECRET" not in str(error.value) and len(other_server.requests) == 1


@pytest.mark.parametrize("known", [{}, {"sha256": SHA256}])
def test_a_login_page_is_not_data(server, get, known):
    with pytest.raises(UserError, match="a web page in place of the file"):
        get(server.add("/a.txt", DATA, LOGIN), **known)


def test_a_login_page_in_mid_download_costs_nothing(server, get):
    url = server.add("/a.txt", DATA, {"cut": 300_000}, LOGIN)
    with pytest.raises(UserError, match="web page"):
        get(url)
    assert get(url) == DATA and server.requests[-1].headers["Range"] == "bytes=299999-"


def test_a_page_is_data_where_its_name_or_its_hash_says_so(server, get):
    page = LOGIN["body"]
    assert get(server.add("/a.HTML", page)) == page
    assert get(server.add("/a.txt", page), sha256=hashlib.sha256(page).hexdigest()) == page


def test_compression_in_transit_is_undone_but_a_gz_file_stays_packed(server, get):
    packed = {"status": 200, "headers": {"Content-Encoding": "gzip"}, "body": gzip.compress(DATA)}
    assert get(server.add("/a.txt", b"", packed)) == DATA
    assert get(server.add("/a.txt.gz", b"", packed)) == packed["body"]


def test_credentials_do_not_follow_a_redirect_to_another_server(server, other_server, get):
    moved = {"status": 302, "headers": {"Location": server.add("/b", DATA, {"cut": 1000})}}
    assert get(other_server.add("/a", b"", moved, moved).replace("//", "//me:SECRET@")) == DATA
    assert other_server.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:SECRET").decode()
    assert [request.headers.get("Authorization") for request in server.requests] == [None, None]


def test_endless_redirects_are_reported(server, get):
    with pytest.raises(UserError, match="redirects without end"):
        get(server.add("/a", b"", *[{"status": 302, "headers": {"Location": "/a"}}] * 40))


def test_mirrors_take_over_where_the_first_stopped(server, other_server, get):
    first = server.add("/a", DATA, {"cut": 300_000}, {"status": 404})
    assert get(first, f"{closed_port()}/a", other_server.add("/a", DATA), sha256=SHA256) == DATA
    assert other_server.sent == 100_001


def test_a_mirror_with_wrong_bytes_is_passed_over(server, other_server, get):
    assert get(server.add("/a", OTHER), other_server.add("/a", DATA), sha256=SHA256) == DATA


def test_a_blocked_host_is_reported_within_seconds(server, get, waits):
    with pytest.raises(Unreachable, match=r"no connection to 127\.0\.0\.1"):
        get(f"{closed_port()}/a")
    assert sum(waits) <= 7


def test_a_blocked_host_behind_a_redirect_is_the_one_named(server, get):
    blocked = closed_port()
    moved = {"status": 302, "headers": {"Location": f"{blocked}/a?Signature=SECRET"}}
    with pytest.raises(Unreachable, match=f"^no connection to {blocked.removeprefix('http://')}$"):
        get(server.add("/a", b"", *[moved] * 8))


def test_the_proxy_is_used_and_its_password_is_never_shown(server, other_server, get, monkeypatch):
    url = f"{closed_port()}/a"
    other_server.add("/a", DATA)
    monkeypatch.setenv("HTTP_PROXY", other_server.url)
    assert get(url) == DATA and other_server.requests[0].target == url
    monkeypatch.setenv("HTTP_PROXY", closed_port().replace("//", "//me:SECRET@"))
    with pytest.raises(Unreachable, match="the proxy gave no connection") as error:
        get(url)
    assert "SECRET" not in str(error.value)


FETCH = """
import sys
from tokenonce.stages.download.partial import Partial
from tokenonce.stages.download.transfer import Wanted, transfer
from tokenonce.stages.download.web import Web
from tokenonce.store import Store
print(transfer(Web(print), Wanted("a", [sys.argv[2]]), Partial(Store(sys.argv[1]), "key")))
"""


@pytest.fixture
def stalled(server, store):
    """Another process, which has the first 300 kB of the file and waits for the rest."""
    url = server.add("/a", DATA, {"stall": 300_000})
    with subprocess.Popen([sys.executable, "-c", FETCH, store.root, url], stdout=subprocess.PIPE, text=True) as process:
        while [path.stat().st_size for path in store.root.glob("partial/key/*")] != [300_000]:
            assert process.poll() is None
            time.sleep(0.02)
        yield process
        process.kill()


def test_a_killed_download_resumes(server, store, get, stalled):
    stalled.send_signal(signal.SIGKILL)
    stalled.wait()
    assert get(server.url + "/a") == DATA
    assert server.sent == len(DATA) + 1 and not list(store.root.glob("partial/*"))


def test_two_processes_fetch_one_file_without_a_lock(server, get, stalled):
    assert get(server.url + "/a") == DATA
    assert server.sent == len(DATA) + 1
    server.released.set()
    assert stalled.communicate(timeout=60)[0].strip() == SHA256
