"""A MkDocs hook, which turns the pages as they are read in the repository into the site's."""

import re
from importlib import import_module
from pathlib import PurePosixPath


def on_page_markdown(markdown, page, **_):
    path = PurePosixPath(page.file.src_uri)
    if path.parent.name == "api":
        names = sorted(import_module(path.stem).__all__, key=str.casefold)
        return "\n\n".join([markdown, *(f"::: {path.stem}.{name}" for name in names)])
    # GitHub needs a bar escaped in a table's code, where MkDocs would show the backslash.
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
