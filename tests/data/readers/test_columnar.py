import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TEXTS = ["Café", "NA", None, "007", "two\r\nlines"] * 500
TABLE = pa.table(
    {
        "Text": TEXTS,
        "meta": [{"set": "odd" if number % 2 else "even", "n": number} for number in range(len(TEXTS))],
        "tags": pa.array([[("lang", "en")]] * len(TEXTS), pa.map_(pa.string(), pa.string())),
    }
)


def parquet(table=TABLE):
    out = io.BytesIO()
    pq.write_table(table, out, row_group_size=1500)
    return out.getvalue()


def arrow(table=TABLE, new=pa.ipc.new_stream):
    out = io.BytesIO()
    with new(out, table.schema) as writer:
        writer.write_table(table, max_chunksize=1500)
    return out.getvalue()


def feather(table=TABLE):
    return arrow(table, pa.ipc.new_file)


@pytest.mark.parametrize("write", [parquet, arrow, feather])
class TestEachFormat:
    def test_rows_come_in_order_under_any_name(self, files, write):
        for data in (write(), gzip.compress(write())):
            read = files.read("download", data)
            assert read.texts == [text or "" for text in TEXTS]
            assert read.places == [("", number) for number in range(1, len(TEXTS) + 1)]

    def test_nested_fields(self, files, write):
        read = files.read("a", write(), template="{meta.n} {tags.lang}", where={"meta.set": "odd"})
        assert read.texts == [f"{number} en" for number in range(1, len(TEXTS), 2)]
        assert read.skipped[0] == ("where", "row 1")

    def test_whole_records(self, files, write):
        assert files.records("a", write())[1] == {"Text": "NA", "meta": {"set": "odd", "n": 1}, "tags": {"lang": "en"}}

    def test_a_missing_column_lists_the_others(self, files, write):
        assert "The fields are: 'Text', 'meta', 'tags'" in files.refusal("a", write(), text_field="body")

    def test_a_file_cut_anywhere_is_refused(self, files, write):
        data = write(TABLE.slice(0, 3))
        for end in range(8, len(data), 8):  # every boundary between Arrow's messages is among these
            assert "truncated" in files.refusal("a", data[:end], on_error="skip")

    def test_bytes_are_text_if_they_are_utf8(self, files, write):
        read = files.read("a", write(pa.table({"text": ["é".encode(), b"\xe9"]})), on_error="skip")
        assert (read.texts, read.skipped) == (["é"], [("bad character", "row 2")])


def test_a_bad_string_in_parquet_costs_one_row(files):
    column = pa.array([b"one", b"\xe9", b"three"]).view(pa.string())
    read = files.read("a", parquet(pa.table({"text": column})), on_error="skip")
    assert (read.texts, read.skipped) == (["one", "three"], [("bad value", "row 2")])


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("data", ["", "<html>Sign in</html>"])
def test_something_else_under_such_a_name_is_refused(files, name, data):
    assert "Fetch or copy the file again" in files.refusal(name, data)
