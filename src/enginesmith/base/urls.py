"""URLs that may hold secrets."""

import re
from collections.abc import Iterable

SCHEME = r"\b[A-Za-z][A-Za-z0-9+.-]{1,30}://"


def is_url(text: str) -> bool:
    return bool(re.match(SCHEME, text))


def within(text: str) -> str | None:
    """The URL that ends this text, if there is one."""
    found = re.search(f"{SCHEME}.*", text, re.DOTALL)
    return found[0] if found else None


def public(url: str) -> str:
    """The URL as it may be shown or recorded: with no user, password, query or fragment."""
    scheme, _, rest = url.partition("://")
    authority = re.split("[/?#]", rest)[0]
    host = authority.rpartition("@")[2]
    if not re.fullmatch(r"(\[.*\]|[^:]*)(:[0-9]*)?", host) and "@" in rest:
        return f"{scheme}://..."  # a password with a bare /, ? or # in it: where it ends is not known
    return f"{scheme}://{host}{re.split('[?#]', rest[len(authority) :])[0]}"


def has_secret(url: str) -> bool:
    """Whether it holds more than a scheme, a host, a path and, for SSH, a user."""
    url = re.sub(r"@sha256:\w*", "", url)  # an image's digest is no host
    return re.sub(r"^((?:ssh|sftp)://)[^:/?#]*@", r"\1", url, flags=re.IGNORECASE) != public(url)


def redact(text: str, known: Iterable[str] = ()) -> str:
    """The text with every URL's secrets left out. Those within the `known` words may have spaces in them."""

    def clean(url: str) -> str:
        return public(url) if has_secret(url) else url

    for url in filter(None, map(within, known)):
        text = text.replace(url, clean(url)).replace(repr(url)[1:-1], clean(url))
    return re.sub(rf"{SCHEME}\S*[^\s'\"`).,:]", lambda url: clean(url[0]), text) if "://" in text else text
