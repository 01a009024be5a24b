"""The languages that a source may name, and what cleaning has to know about how they are written."""

from typing import Annotated, Any

from tokenonce.config.base import Parse

ANY = "any"
# Those that the identifier knows, by their ISO 639 codes.
_CODES = """
aa ab af ak am ar as ay az ba be bg bh bi bn bo br bs ca ceb chr co crs cs cy da de dv dz el en eo es et eu fa fi fj fo
fr fy ga gd gl gn gu gv ha haw he hi hmn hr ht hu hy ia id ie ig ik is it iu ja jv ka kha kk kl km kn ko ks ku ky la lb
lg lif ln lo lt lv mfe mg mi mk ml mn mr ms mt my na ne nl nn no nr nso ny oc om or pa pl ps pt qu rm rn ro ru rw sa sco
sd sg si sk sl sm sn so sq sr ss st su sv sw syr ta te tg th ti tk tl tn to tr ts tt ug uk ur uz ve vi vo war wo xh yi
yo za zh zu
"""
LANGUAGES = frozenset(_CODES.split())
IDEOGRAPHIC = frozenset({"zh", "ja"})
UNSPACED = IDEOGRAPHIC | {"th", "lo", "km", "my", "bo", "dz", ANY}  # no spaces between words, or none to count on
UNPUNCTUATED = frozenset({"th", "lo", "bo", "dz", ANY})  # no full stops


def _parse_language(value: Any) -> str:
    code = str(value).lower().replace("_", "-").partition("-")[0]  # pt-BR and zh_TW name a language too
    if code not in LANGUAGES | {ANY}:
        raise ValueError(
            f"should be a code such as en, fr or zh, not {value!r}; for several or a rare one, write `any`"
        )
    return code


Language = Annotated[str, Parse(_parse_language, "code")]
