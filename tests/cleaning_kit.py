"""Texts for the tests of cleaning and selection, and the real planner and jobs without Snakemake around them."""

import random
from functools import cache

from project import END, paragraphs, small_tokenizer_json
from pydantic import TypeAdapter
from tokenizers import Tokenizer

from tokenonce.config.cleaning import Cleaning
from tokenonce.data.dataset import Dataset
from tokenonce.data.filters import steps
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.sources import corpus
from tokenonce.store import Store

PROSE = {
    "en": "The river rose for three days before anyone in the village thought to move the sheep. By then the lower "
    "fields were gone and the road to the market town had become a brown stream. We carried the lambs up the hill in "
    "baskets. My grandmother said that she had seen worse as a girl. Nobody believed her until she showed us the mark "
    "on the church wall. It stood a full yard above the water.",
    "fr": "La rivière monta pendant trois jours avant que l'on ne songe, au village, à bouger les moutons. Les champs "
    "d'en bas avaient déjà disparu, et la route du marché n'était plus qu'un ruisseau brun. Nous avons porté les "
    "agneaux sur la colline, dans des paniers. « J'ai vu pire », disait ma grand-mère. Personne ne l'a crue ! Alors, "
    "elle nous a montré la marque sur le mur de l'église.",
    "ru": "Река поднималась три дня, прежде чем кто-то в деревне решил перегнать овец. К тому времени нижние поля "
    "исчезли, а дорога на рынок превратилась в бурый ручей. Мы несли ягнят на холм в корзинах. Бабушка говорила, что "
    "в детстве видела и не такое. Никто ей не верил, пока она не показала нам отметку на стене церкви. Отметка была "
    "на целый метр выше воды, и все замолчали.",
    "zh": "河水涨了三天，村里才有人想到把羊群赶走。那时候低处的田地已经不见了，通往集市的道路变成了一条浑浊的小溪。"
    "我们用篮子把小羊带到山上。奶奶说她小时候见过更大的洪水。起初没有人相信她。后来她让我们看了教堂墙上的记号。",
    "th": "น้ำในแม่น้ำสูงขึ้นเป็นเวลาสามวันก่อนที่คนในหมู่บ้านจะคิดย้ายฝูงแกะ ตอนนั้นทุ่งนาด้านล่างหายไปหมดแล้ว เราอุ้มลูกแกะขึ้นเขา",
}


@cache
def vocabulary():
    return sorted({word.lower() for paragraph in paragraphs() for word in paragraph.split() if word.isalpha()})


def random_texts(count, words=400, seed=0):
    choose = random.Random(seed).choices
    return [" ".join(choose(vocabulary(), k=words)) for _ in range(count)]


def with_changes(text, positions):
    return " ".join(f"changed{at}" if at in positions else word for at, word in enumerate(text.split()))


def parse(value):
    return TypeAdapter(Cleaning).validate_python(value)


def judge(step, texts, code="en", **settings):
    [(_, resolved)] = parse({"preset": "none", step: settings}).steps(code)
    return steps.make_judge(step, resolved)(texts)


def configure(project, sources, tasks=None, **dataset_settings):
    """The dataset `main` over `sources`, each of which is its settings and the files in a folder of its name."""
    project.write("tokenizer/tokenizer.json", small_tokenizer_json())
    config = {
        "shard_size": "100kB",
        "sources": {name: {"path": name, **settings} for name, settings in sources.items()},
        "tokenizers": {"small": {"path": "tokenizer"}},
        "datasets": {"main": {"sources": list(sources), "tokenizer": "small", "validation": 0, **dataset_settings}},
    }
    project.configure(config | ({"tasks": tasks} if tasks else {}))


class Prepared:
    """Plans and runs jobs in this process until the dataset `main` is there."""

    def __init__(self, project, backwards=False):
        found = project.answer(lambda plan: dataset(plan, "main"), backwards=backwards)
        self.record, self.sources, self.contamination = found.record, found.sources, found.contamination
        self.project, self.items, self.notices = project, project.items, project.notices
        self.store = Store(project.folder / "store")

    def texts(self, split=None):
        decode = Tokenizer.from_str(small_tokenizer_json()).decode
        documents = Dataset(self.store, self.record).documents(split)
        return [decode(ids.tolist(), skip_special_tokens=False).removesuffix(END) for ids in documents]

    def funnel(self, source):
        counts = self.project.answer(lambda plan: corpus(plan, source)).funnel()
        return {name: counts[name] for name in ("read", "kept", "dropped")}
