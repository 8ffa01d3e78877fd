"""Run commands in this process, and parse their output."""

import io
import json

import pandas as pd
from typer.testing import CliRunner

from xorcube.cli import app


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def run_cli_json(*arguments):
    return json.loads(run_cli(*arguments, "--json").stdout)


def run_cli_csv(*arguments, **csv_options):
    return pd.read_csv(io.StringIO(run_cli(*arguments).stdout), **csv_options)


def run_cli_expect_error(*arguments):
    """Run a command that must fail, and return its one line of error output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1
    return line
