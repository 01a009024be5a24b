"""The most disk that `snakemake prepare` takes beyond its tokens, for a source of fifty downloads.

    python benchmarks/small_disk.py CORPUS

CORPUS is the folder that make_corpus.py filled. A server on loopback serves it as fifty gzip files. The store is
measured every 20 ms, less the tokenizer. The first row, which keeps everything, is the baseline.
"""

import argparse
import gzip
import json
import os
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measure import measure, print_table

SNAKEFILE = Path(__file__).absolute().parents[1] / "Snakefile"
FILES = 50
CASES = {
    "keep everything": {},
    "`keep: [tokens]`": {"keep": ["tokens"]},
    "`keep: [tokens]`, `at_once: 5`": {"keep": ["tokens"], "at_once": 5},
}


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def write_files(corpus: Path, folder: Path, size: float) -> list[Path]:
    lines = (line for shard in sorted(corpus.glob("shard-*.jsonl")) for line in shard.open("rb") if len(line) < 10**5)
    paths = [folder / f"{number:02}.jsonl.gz" for number in range(FILES)]
    for path in paths:
        with gzip.open(path, "wb", compresslevel=1) as file:
            while file.tell() < size / FILES:
                file.write(next(lines))
    return paths


def text_bytes(store: Path) -> int:
    """Downloads, pieces of text and every unfinished file: all but finished arrays and records."""
    total = 0
    for pattern in ("objects/*/*", "partial/*/*", "tmp/*"):
        with suppress(FileNotFoundError):
            for path in store.glob(pattern):
                with suppress(FileNotFoundError):
                    total += path.stat().st_size if path.is_file() and path.suffix != ".npy" else 0
    return total


def prepare(folder: Path, source: dict, tokenizer: str) -> tuple[int, int, float]:
    """The most bytes held, the bytes left, and the seconds taken."""
    folder.mkdir()
    command = [sys.executable, "-m", "snakemake", "prepare", "--configfile", "config.yaml", "-s", SNAKEFILE, "-c", 2]
    config: dict = {"tokenizers": {"gpt2": {"path" if os.path.exists(tokenizer) else "hub": tokenizer}}}
    (folder / "config.yaml").write_text(json.dumps(config))
    measure(command, folder)
    for_tokenizer = text_bytes(folder / "store")
    config |= {"sources": {"corpus": source}, "datasets": {"main": {"sources": ["corpus"], "tokenizer": "gpt2"}}}
    (folder / "config.yaml").write_text(json.dumps(config))
    with ThreadPoolExecutor(1) as pool:
        running, peak = pool.submit(measure, command, folder, {"no_proxy": "127.0.0.1"}), 0
        while not wait([running], timeout=0.02).done:
            peak = max(peak, text_bytes(folder / "store"))
    return peak - for_tokenizer, text_bytes(folder / "store") - for_tokenizer, running.result().wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--megabytes", type=float, default=100, help="of JSON Lines, before compression")
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name on the Hub, or a full path")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        paths = write_files(arguments.corpus, Path(scratch), arguments.megabytes * 1e6)
        one = sum(path.stat().st_size for path in paths) / FILES
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=scratch))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls, rows = [f"http://127.0.0.1:{server.server_port}/{path.name}" for path in paths], []
        for number, (label, settings) in enumerate(CASES.items()):
            peak, left, wall = prepare(Path(scratch, str(number)), {"url": urls, **settings}, arguments.tokenizer)
            rows.append([label, f"{peak / 1e6:.1f}", f"{peak / one:.1f}", f"{left / 1e6:.1f}", f"{wall:.0f}"])
    print_table([f"{FILES} files of {one / 1e6:.2f} MB", "Peak (MB)", "Peak (files)", "Left (MB)", "Wall (s)"], rows)


if __name__ == "__main__":
    main()
