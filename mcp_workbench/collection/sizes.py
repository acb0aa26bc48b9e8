"""Sizes in bytes as people write them."""

import re

SIZE_PATTERN = r"([1-9][0-9]{0,5}) ?([kKmMgG])(i?)[bB]"


def parse_size(text: str) -> int:
    """For text that matches `SIZE_PATTERN`, such as 200MB or 1GiB."""
    found = re.fullmatch(SIZE_PATTERN, text)
    if found is None:
        raise ValueError(f"{text!r} is not a size")
    power = "kmg".index(found[2].lower()) + 1
    return int(found[1]) * int((1024 if found[3] else 1000) ** power)
