import gzip


def record(kind, body, *headers):
    head = ["WARC/1.0", f"WARC-Type: {kind}", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(head).encode() + body + b"\r\n\r\n"


PAGES = ["Página\nWARC/1.0\r\n\r\nuno\n", "Page two\n"]
RECORDS = [
    record("warcinfo", b"publisher: a test\r\n"),
    record("conversion", PAGES[0].encode(), "WARC-Identified-Content-Language: spa,eng"),
    record("conversion", PAGES[1].encode(), "WARC-Target-URI: https://example.org/2"),
]


def test_pages_are_read_from_a_gzip_member_each(files):
    data = b"".join(map(gzip.compress, RECORDS))
    assert files.texts("download", data) == PAGES
    assert files.read("a.warc.wet.gz", data, where={"language": "spa"}).texts == PAGES[:1]
    assert files.records("a.warc.wet.gz", data)[1]["url"] == "https://example.org/2"


def test_a_record_cut_anywhere_is_refused(files):
    for end in range(1, len(RECORDS[2]) - 4):
        message = files.refusal("a.wet", RECORDS[1] + RECORDS[2][:end], on_error="skip")
        assert message.startswith("a.wet, record 2: ")
        assert "truncated" in message


def test_a_wrong_length_is_refused(files):
    assert "record 1" in files.refusal("a.wet", RECORDS[2].replace(b"Length: 9", b"Length: 3"))


def test_a_page_with_a_bad_byte_is_refused_or_skipped(files):
    data = record("conversion", b"caf\xe9") + RECORDS[2]
    assert "not UTF-8" in files.refusal("a.wet", data)
    assert files.read("a.wet", data, on_error="skip").texts == PAGES[1:]


def test_raw_html_leads_to_the_wet_files(files):
    assert ".wet.gz" in files.refusal("a.warc", RECORDS[0] + record("response", b"HTTP/1.1 200 OK"))
