"""Renders the command-line reference from the Typer application, in Markdown."""

import inspect
import re
from collections import defaultdict

import typer

from xorcube.cli import app

_INTRODUCTION = """# Command-line reference

Every argument and option, as `--help` lists them. [The command line](/commands.md) is the guide.
"""


def render_page() -> str:
    group = typer.main.get_command(app)
    root_context = typer.Context(group, info_name="xorcube")
    blocks = [_INTRODUCTION, *_render_command(root_context)]
    for name, command in group.commands.items():
        if not command.hidden:
            blocks += _render_command(typer.Context(command, parent=root_context, info_name=name))
    return "\n\n".join(blocks) + "\n"


def _render_command(context: typer.Context) -> list[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    blocks = [
        f"## {context.command_path}",
        _escape_markdown(inspect.cleandoc(command.help or "")),
        f"```text\n{usage}\n```",
    ]
    rows_by_panel = defaultdict(list)
    for parameter in command.params:
        if record := parameter.get_help_record(context):
            panel = parameter.rich_help_panel or f"{parameter.param_type_name.title()}s"
            rows_by_panel[panel].append(_render_row(*record))
    for panel, rows in rows_by_panel.items():
        blocks.append("\n".join([f"| {panel} | Description |", "|---|---|", *rows]))
    if command.epilog:
        examples = command.epilog.removeprefix("Examples:").strip().replace("\n\n", "\n")
        blocks += ["Examples:", f"```sh\n{examples}\n```"]
    return blocks


def _render_row(declaration: str, description: str) -> str:
    row = [f"`{declaration}`", _escape_markdown(" ".join(description.split()))]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"


def _escape_markdown(text: str) -> str:
    """Escape plain help text, and format its flags as code."""
    escaped = re.sub(r"[\\`*_<>\[\]]", r"\\\g<0>", text)
    return re.sub(r"--[a-z][a-z0-9-]*", r"`\g<0>`", escaped)
