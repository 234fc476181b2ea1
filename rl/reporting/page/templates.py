"""The templates of our pages, in which all text is escaped."""

import json
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rl.reporting.tables.wording import costs_text, figure


@cache
def templates(*folders: Path) -> Environment:
    """The templates here and in any other folders, each compiled once."""
    loader = FileSystemLoader([Path(__file__).parent, *folders])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = figure
    environment.filters["costs"] = costs_text
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=1, ensure_ascii=False)
    return environment
