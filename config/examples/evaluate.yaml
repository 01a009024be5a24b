# Two published models on three kinds of task. Nothing is trained. docs/evaluation.md explains each setting.
# Put the files where the paths say, or change the paths, then:
#
#     snakemake --cores 8 --configfile config/examples/evaluate.yaml
#
# The scores are in results/runs/NAME/metrics.json.

tasks:
  wiki: {type: perplexity, path: data/wiki.test.raw}
  lambada: {type: last_word, path: data/lambada_test.jsonl, limit: 200}    # remove `limit` for all 5,153
  piqa:
    type: multiple_choice
    path: data/piqa_valid.jsonl
    context: "Question: {goal}\nAnswer:"
    choices: [sol1, sol2]
    labels: data/piqa_valid_labels.lst
    limit: 100
  blimp:
    type: multiple_choice
    path: data/blimp_adjunct_island.jsonl
    context: ""
    choices: [sentence_good, sentence_bad]
    label: 0                                # the first choice is always the right one
    limit: 50

runs:
  gpt2:
    model: {pretrained: openai-community/gpt2}
    evaluate: [lambada, piqa, blimp]        # add wiki on a GPU: it has nearly 300,000 tokens
  roberta:
    model: {pretrained: FacebookAI/roberta-base}
    objective: masked
    evaluate: [blimp]
