"""A MkDocs hook that lists every public name of a package on its page, docs/api/PACKAGE.md."""

from importlib import import_module
from pathlib import PurePosixPath


def on_page_markdown(markdown, page, **_):
    path = PurePosixPath(page.file.src_uri)
    if path.parent.name != "api":
        return markdown
    names = sorted(import_module(path.stem).__all__, key=str.casefold)
    return "\n\n".join([markdown, *(f"::: {path.stem}.{name}" for name in names)])
