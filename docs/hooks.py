"""MkDocs hooks: the pages that lie outside docs/, and the reference of commands from the program itself."""

import html
import re
from pathlib import Path

import typer
from mkdocs.structure.files import File

from mdp_sr.cli.app import app

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    for pattern in ("CHANGELOG.md", "experiments/**/*.md", "experiments/**/*.png"):
        for path in ROOT.glob(pattern):
            files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))


def on_page_markdown(markdown, page, **_):
    # Links are written for the repository. In the site, docs/ is the root.
    if page.file.generated_by:
        return re.sub(r"(\]\((?:\.\./)*)docs/", r"\1", markdown)
    markdown = re.sub(r"\]\(\.\./(?=(\.\./)*(experiments/|CHANGELOG))", "](", markdown)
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
