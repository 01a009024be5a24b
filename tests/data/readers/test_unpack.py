import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pytest

from tokenonce.config.errors import UserError
from tokenonce.data.readers import format_hint, is_corpus_file
from tokenonce.data.readers.streams import zstd

COMPRESS = {"gzip": gzip.compress, "zstd": zstd.compress, "xz": lzma.compress, "bzip2": bz2.compress}
ONE, TWO = b'{"text": "one"}\n', b'{"text": "two"}\n'


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


@pytest.mark.parametrize("compression", COMPRESS)
class TestEachCompression:
    def test_every_frame_is_read_whatever_the_name(self, files, compression):
        data = b"".join(map(COMPRESS[compression], [ONE[:1], b"", ONE[1:], TWO])) + bytes(4)
        assert files.texts("a.json.gz", data) == files.texts("download", data) == ["one", "two"]

    def test_frames_that_span_blocks(self, files, compression):
        text = random.Random(0).randbytes(400_000).hex()
        assert files.texts("a", COMPRESS[compression](text.encode()) * 2) == [text * 2]

    def test_a_file_cut_anywhere_is_refused_even_when_skipping(self, files, compression):
        first, second = COMPRESS[compression](ONE), COMPRESS[compression](TWO)
        for end in range(1, len(second)):
            assert f"{compression} data is truncated" in files.refusal("a.jsonl", first + second[:end], on_error="skip")

    def test_a_damaged_later_frame_is_not_taken_for_the_end(self, files, compression):
        data = COMPRESS[compression](ONE) + b"?" + COMPRESS[compression](TWO)[1:]
        assert "damaged" in files.refusal("a.jsonl", data)


def test_a_wrong_checksum_is_refused(files):
    data = bytearray(gzip.compress(ONE))
    data[-6] ^= 1
    assert "damaged" in files.refusal("a.jsonl.gz", bytes(data))


def test_zstd_with_a_long_window_and_a_skippable_frame(files):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    frame = compressor.compress(ONE) + compressor.flush()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(frame)
    assert files.texts("a.zst", b"\x50\x2a\x4d\x18\4\0\0\0skip" + frame) == ["one"]


def test_a_file_that_a_browser_unpacked_keeps_working_under_its_old_name(files):
    assert files.texts("a.jsonl.gz", ONE) == ["one"]


@pytest.mark.parametrize("pack", [zipped, tarred, lambda members: gzip.compress(tarred(members))])
class TestEachArchive:
    def test_each_member_is_read_in_its_own_format(self, files, pack):
        members = {
            "d/._a.jsonl.gz": b"\0\5\x16\7",
            "d/a.jsonl.gz": gzip.compress(ONE + TWO),
            "d/b.CSV": b"text\nthree\n",
            "d/c.zip": zipped({"inner.txt": "four"}),
            "__MACOSX/d/x": b"\xff",
        }
        read = files.read("download", pack(members))
        assert read.texts == ["one", "two", "three", "four"]
        assert read.places == [("d/a.jsonl.gz", 1), ("d/a.jsonl.gz", 2), ("d/b.CSV", 2), ("d/c.zip/inner.txt", 1)]

    def test_failures_name_the_member(self, files, pack):
        data = pack({"a.jsonl": ONE + b"{\n"})
        assert files.refusal("all", data).startswith("all, a.jsonl, line 2: ")
        assert files.read("all", data, on_error="skip").skipped == [("bad JSON", "a.jsonl, line 2")]


def test_a_zip_cut_anywhere_is_refused(files):
    data = zipped({"a.txt": "one", "b.txt": "two"})
    for end in range(len(data)):
        assert "truncated" in files.refusal("a.zip", data[:end], on_error="skip")


def test_a_flipped_byte_in_a_zip_never_changes_or_loses_a_text(files):
    data, refused = zipped({"a.txt": "one " * 9, "b.txt": "two " * 9}), 0
    for at in range(len(data)):
        try:
            assert files.texts("a.zip", data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]) == ["one " * 9, "two " * 9]
        except UserError:
            refused += 1
    assert refused > len(data) / 3


def test_a_tar_cut_between_members_is_refused(files):
    data = tarred({"a.txt": b"one", "b.txt": b"two"})
    for end in (512, 514, 1024, 1100, 2048):
        assert "truncated" in files.refusal("a.tar", data[:end])
    assert "--ignore-zeros" in files.refusal("a.tar", data + tarred({"c.txt": b"three"}) * 2)


def test_a_link_is_no_document(files):
    link = zipfile.ZipInfo("link.txt")
    link.external_attr = 0o120777 << 16
    read = files.read("a.zip", zipped({link: "a.txt", "a.txt": "one"}))
    assert (read.texts, read.skipped) == (["one"], [("link", "link.txt")])


def test_a_spreadsheet_is_not_read_as_an_archive_of_xml(files):
    assert "Save it as CSV" in files.refusal("a.xlsx", zipped({"[Content_Types].xml": "<Types/>"}))


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl.zst", "a.parquet", "a.zip"])
def test_a_git_lfs_pointer_is_refused_even_when_skipping(files, name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    assert "git lfs pull" in files.refusal(name, pointer, on_error="skip")


def test_names_that_mean_the_same_share_a_hint():
    names = ["a.jsonl", "B.JSON.GZ", "c.csv/d.ndjson.zst", "https://example.org/e.jsonl?file=x.csv#top", "f?#.json"]
    assert {format_hint(name) for name in names} == {"json"}
    assert {format_hint(name) for name in ["a.txt", "wiki.test.raw", "a.json/b", "a.gz", "a.csv.txt"]} == {""}


def test_only_bookkeeping_is_left_out_of_a_folder():
    kept = ["./a.txt", "../a.txt", "README.md", "_notes.txt", "cache-notes.arrow", "train/data-00000-of-00001.arrow"]
    left = [".git/config", "a/.DS_Store", "train/state.json", "cache-0123456789abcdef.arrow", "_SUCCESS", "Thumbs.db"]
    assert [name for name in kept + left if is_corpus_file(name)] == kept
