"""MkDocs hooks: the README as the first page, and the reference of commands from the program itself."""

import html
import re
from pathlib import Path

import typer
from mkdocs.structure.files import File

from mdp_sr.cli.app import app

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    for page, source in (("index.md", "README.md"), ("CHANGELOG.md", "CHANGELOG.md")):
        text = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown, **_):
    return re.sub("<!-- commands -->", lambda _: "\n".join(command_lines()), markdown)


def command_lines():
    for name, command in typer.main.get_command(app).commands.items():
        context = command.make_context(f"mdp-sr {name}", [], resilient_parsing=True)
        yield f"## {name}\n\n```text\n{command.get_usage(context)}\n```\n\n{plain(command.help)}\n"
        yield "| Argument or option | Meaning |\n|---|---|"
        for parameter in command.params:
            spelling, meaning = parameter.get_help_record(context)
            yield f"| <code>{plain(spelling)}</code> | {plain(meaning)} |"
        yield ""


def plain(text):
    """Help is not Markdown."""
    return re.sub(r"[*_|\[\]]", lambda sign: f"&#{ord(sign[0])};", html.escape(text, quote=False))
