"""The `mask` step. The replacements are reserved for documentation, so they are nobody's."""

import ipaddress
import re

from tokenonce.config.cleaning import Mask

EMAIL, IPV4, IPV6 = "email@example.com", "192.0.2.1", "2001:db8::1"

# Each pattern starts only where a run of its characters does, which keeps the search linear.
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,24}", re.ASCII | re.IGNORECASE)
_IPV4 = re.compile(r"(?<!\w)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)", re.ASCII)
_IPV6 = re.compile(r"(?<![\w:])[23][0-9a-f]{3}(?:::?[0-9a-f]{1,4}){2,7}(?!\w|:\w)", re.ASCII | re.IGNORECASE)


def mask_addresses(text: str, rules: Mask) -> str:
    if rules.emails and "@" in text:
        text = _EMAIL.sub(EMAIL, text)
    if rules.ips:
        text = _IPV4.sub(lambda match: IPV4 if _is_public(match[0]) else match[0], text)
        text = _IPV6.sub(lambda match: IPV6 if _is_public(match[0]) else match[0], text)
    return text


def _is_public(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_global
    except ValueError:
        return False
