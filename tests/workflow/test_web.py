from cleaning_kit import PROSE, random_texts, with_changes
from project import CHECKOUT, prose, reference_ids, small_tokenizer_json


def test_the_web_example_cleans_deduplicates_and_decontaminates(project):
    example = (CHECKOUT / "config/examples/web.yaml").read_text()
    project.configure(example.replace("hub: openai-community/gpt2", "path: tokenizer").replace("# custom", "custom"))
    project.write("tokenizer/tokenizer.json", small_tokenizer_json())
    project.write("filters.py", "def keep(text): return not text.startswith('Buy')")
    pages = [
        f"{text} {PROSE['en'][:-1].partition('.')[0]}. Yes it is. It is so. So it is. It is."
        for text in random_texts(12)
    ]
    passage = prose(1)[0]
    project.write_jsonl("data/lambada_test.jsonl", [passage])
    leak = f"{' '.join(passage.upper().split()[:20])} {pages.pop()}"
    bad = [f"Buy {pages.pop()}", PROSE["fr"], with_changes(pages[0], [7]), leak]
    project.write_jsonl("data/crawl/a.jsonl", [*pages[:-1], f"Menu\nAsk me@site.org. {pages[-1]}", *bad])

    outcome = project.snakemake("prepare")
    assert {"clean", "sign", "dedup", "overlap", "decontaminate"} <= set(outcome.jobs)
    assert project.documents("web") == reference_ids([*pages[:-1], f"Ask email@example.com. {pages[-1]}"])
    [source] = project.result("datasets/web/manifest.json")["sources"]
    assert source["dropped"] == {
        "filters.keep: rejected": 1,
        "language: looks like fr": 1,
        "duplicate": 1,
        "contaminated": 1,
    }
    assert "1 of 12 documents share text with task 'lambada'" in outcome.output
