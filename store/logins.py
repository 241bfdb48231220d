"""Cuts the `user:password@` of URLs from all that is kept or shown, since it is for their host alone."""

import re

_LOGIN = re.compile(
    r"""
      ^(\s*[a-z][a-z0-9+.-]*://) [^/?#\\\n]{0,2000}@      # in a text that is a URL, a token counts too
    | (://) [^\s/?#\\:@\[]{0,256}:                        # within other text, only a name and a password do
      (?: [^\s/?#\\]{0,2000}@
        | \d*[^\d\s/?#,;"'<>)]\S{0,256}?@ )               # it is no port, so the password has an unescaped / ? or #
    """,
    re.IGNORECASE | re.VERBOSE,
)


def without_logins(text: str) -> str:
    return _LOGIN.sub(r"\1\2", text)
