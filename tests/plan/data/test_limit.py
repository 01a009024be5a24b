import gzip
import io
import json
import random
import zipfile
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenonce.config.errors import UserError
from tokenonce.data.pieces import zstd
from tokenonce.stages.download import head
from tokenonce.store import stamps


@pytest.fixture(autouse=True)
def fine_clock(monkeypatch):
    monkeypatch.setattr(stamps, "CLOCK_TICK_SECONDS", 0.02)


def noise(count, size=1000, seed=0):
    rng = random.Random(seed)
    return [rng.randbytes(size // 2).hex() for _ in range(count)]


def lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def first(texts, limit):
    return [text for text, before in zip(texts, accumulate(map(len, texts), initial=0), strict=False) if before < limit]


BIG = noise(8000)


@settings(max_examples=15)
@given(
    counts=st.lists(st.integers(0, 6), min_size=1, max_size=12),
    limits=st.lists(st.integers(1, 40).map(lambda n: n * 100) | st.integers(100, 4000), min_size=1, max_size=3),
    local=st.booleans(),
)
def test_the_documents_depend_on_the_limit_alone_and_not_on_what_went_before(server, runner, counts, limits, local):
    files = [noise(count, 100, f"{counts}{number}") for number, count in enumerate([1, *counts])]
    names = [f"{'-'.join(map(str, counts))}/{number:02}.jsonl" for number in range(len(files))]
    place = (
        (lambda name, data: str(runner.write(name, data))) if local else lambda name, data: server.add(f"/{name}", data)
    )
    source = {"path" if local else "url": [place(name, lines(texts)) for name, texts in zip(names, files, strict=True)]}
    for limit in limits:
        assert runner.texts({**source, "limit": limit}) == first([text for file in files for text in file], limit)


def test_later_files_are_never_asked_for_and_many_files_take_few_jobs(server, runner):
    texts = noise(300, 100)
    server.publish("me/corpus", {f"{number:03}.jsonl": lines([text]) for number, text in enumerate(texts)})
    assert runner.texts({"hub": "me/corpus", "limit": "10kB"}) == texts[:100]
    assert len(server.fetched()) == 100 and runner.ran["download"] + runner.ran["cut"] < 25  # each waits for the last


@pytest.mark.parametrize(
    ("name", "pack", "options"),
    [
        ("a.jsonl.zst", lambda: zstd.compress(lines(BIG), 1), {}),
        ("a.json.gz", lambda: gzip.compress(lines(BIG), 1), {}),
        ("a.jsonl", lambda: lines(BIG), {"on_error": "skip"}),
        ("a.txt", lambda: "\n\n".join(BIG), {"split_by": "paragraph"}),
        ("a.csv", lambda: "\n".join(["text", *BIG]), {}),
        ("a.json", lambda: json.dumps([{"text": text} for text in BIG]), {}),
    ],
)
def test_a_download_stops_in_mid_file(server, runner, name, pack, options):
    server.publish("me/corpus", {name: pack()})
    source = {"hub": "me/corpus", "limit": "1200kB", **options}
    assert runner.texts(source) == BIG[:1200]
    assert server.sent < 0.35 * len(pack())
    server.requests.clear()
    assert runner.texts(source) == BIG[:1200] and not server.requests and not runner.items


def test_a_document_that_the_head_cuts_short_is_never_taken(server, runner):
    texts = noise(6, head.LEAST_STEP + 1000)
    url = server.add("/a.txt", "\n".join(texts))
    assert runner.texts({"url": url, "split_by": "line", "limit": "100kB"}) == texts[:1]
    assert any("is taken whole" in notice for notice in runner.notices)


def test_a_higher_limit_goes_on_from_the_bytes_that_are_there(server, runner):
    source = {"url": server.add("/a.jsonl", lines(BIG), {"cut": 100_000})}
    for limit, count in (("300kB", 300), ("2MB", 2000), ("1MB", 1000), ("1GB", 8000)):
        assert runner.texts({**source, "limit": limit}) == BIG[:count]
    assert server.sent < len(lines(BIG)) + 100
    server.requests.clear()
    assert runner.texts(source) == BIG and not server.requests and not runner.items


def test_a_higher_limit_tokenizes_only_the_last_piece_again(server, runner):
    url = server.add("/a.jsonl", lines(BIG[:200]))
    runner.prepare({"url": url, "limit": "100kB"})
    made = runner.items["pretokenize"]
    runner.prepare({"url": url, "limit": "101kB"})
    assert made > 5 and runner.items["pretokenize"] == 1


def test_a_head_is_not_joined_to_a_file_that_has_changed(server, runner):
    url = server.add("/a.jsonl", lines(BIG[:2000]))
    runner.texts({"url": url, "limit": "100kB"})
    server.add("/a.jsonl", lines(BIG[2000:4000]))
    assert runner.texts({"url": url, "limit": "1MB"}) == BIG[2000:3000]


def test_an_updated_head_wins_over_an_older_whole_file(server, runner):
    source = {"url": server.add("/a.jsonl", lines(BIG[:1000])), "limit": "5kB"}
    runner.texts({"url": source["url"]})
    assert runner.texts(source) == BIG[:5]
    server.add("/a.jsonl", lines(BIG[1000:2000]))
    assert runner.texts(source, force={"download"}) == runner.texts(source) == BIG[1000:1005]


@pytest.mark.parametrize("lacks", ["ranges", "etags"])
def test_plain_servers_give_the_same_documents(server, runner, lacks):
    setattr(server, lacks, False)
    assert runner.texts({"url": server.add("/a.jsonl", lines(BIG)), "limit": "1MB"}) == BIG[:1000]
    assert max(runner.stored_text()) < 0.5 * len(lines(BIG))


def test_an_archive_with_its_index_at_the_end_is_fetched_whole(server, runner):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", lines(BIG[:2000]))
    assert runner.texts({"url": server.add("/download", packed.getvalue()), "limit": "5kB"}) == BIG[:5]
    assert len(server.requests) == 2


def test_a_fault_in_the_file_is_reported_before_all_of_it_is_fetched(server, runner, monkeypatch):
    monkeypatch.setattr(head, "MAX_DOCUMENT_BYTES", 100_000)
    with pytest.raises(UserError, match="line 11: this is not valid JSON"):
        runner.texts({"url": server.add("/a.jsonl", lines(BIG[:10]) + b"oops\n" + lines(BIG)), "limit": "1MB"})
    assert server.sent < len(lines(BIG))


@pytest.mark.parametrize("rule", ["download", "cut", "clean"])
def test_forcing_a_rule_ends_with_the_same_documents(server, runner, rule):
    urls = [server.add(f"/{number}.jsonl", lines(BIG[number * 5 : number * 5 + 5])) for number in range(9)]
    source = {"url": urls, "limit": "32kB"}
    assert runner.texts(source) == runner.texts(source, force={rule}) == BIG[:32]
    assert runner.items[rule] >= 7


def test_local_files_beyond_the_limit_are_not_read_and_the_store_outlives_the_rest(runner):
    paths = [runner.write("data/a.jsonl", lines(BIG[:10])), runner.write("data/b.jsonl", "not JSON")]
    assert runner.texts({"path": "data", "limit": "5kB"}) == BIG[:5]
    for path in paths:
        path.unlink()
    assert runner.texts({"path": "data", "limit": "5kB"}) == BIG[:5]
    with pytest.raises(UserError, match=r"a\.jsonl is gone"):
        runner.texts({"path": "data", "limit": "6kB"})
