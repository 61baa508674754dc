import re

import pytest
import typer

from tracestore.cli.app import app


@pytest.mark.parametrize("command", typer.main.get_command(app).list_commands(None))
def test_usage_marks_each_argument_once(cli, command):
    usage = re.search(r"Usage: .*", cli(command, "--help").out)[0]
    assert not re.search(r"\[\[|\.\.\.[]}]|[\[{][a-z]", usage)
