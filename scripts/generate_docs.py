"""Rewrites the parts of docs/ that come from the code. A test fails when they are out of date."""

import re
from pathlib import Path

from nbprovider.commands.table import COMMANDS, help_table
from nbprovider.notebook import line_magic  # noqa: F401 (it fills the table)
from nbprovider.notebook.commands.views import options_table
from nbprovider.providers.catalog import CUSTOM, PROFILES

DOCS = Path(__file__).resolve().parent.parent / "docs"
EXAMPLE_VALUES = {
    CUSTOM: {"name": "gateway", "base_url": "https://llm.example.com/v1", "model": "small"},
    "azure": {"base_url": "https://RESOURCE.openai.azure.com/openai/v1", "model": "DEPLOYMENT"},
    "bedrock": {"aws_profile": "work", "aws_region": "us-east-1"},
    "lmstudio": {"model": "MODEL"},
    "embedded": {"model": "HuggingFaceTB/SmolLM2-360M-Instruct"},
}
EXAMPLE_HEAD = """\
## Copy what you need into config.toml, and remove one # from each of its lines.
## A built-in provider needs no block: its key is enough. configuration.md explains every key.

# default_provider = "openai"
# max_retries = 3
# keep_turns = true
"""
EXAMPLE_TAIL = """
# [fallback]
# chain = ["openrouter/deepseek/deepseek-chat", "ollama/llama3.1"]

# [aliases]
# quick = "ollama/llama3.1"
"""


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def code(text):
    return f"`{text}`" if text else ""


def sections():
    options, commands = (
        table(t.columns, [(code(name), text) for name, text in t.rows])
        for t in (options_table(), help_table(COMMANDS))
    )
    rows = [
        (code(p.id), p.label, p.backend.summary(), code(p.default_model), code(p.wire))
        for p in PROFILES.values()
    ]
    providers = table(("Id", "Service", "Credentials", "Default model", "Wire"), rows)
    return {"options": options, "commands": commands, "providers": providers}


def example_block(profile):
    keys = {
        "name": profile.id,
        "type": profile.id,
        "base_url": profile.base_url,
        "model": profile.default_model,
    }
    lines = [
        f'# {key} = "{value}"\n'
        for key, value in (keys | EXAMPLE_VALUES.get(profile.id, {})).items()
        if value
    ]
    heading = f"\n## {profile.label}. Credentials: {profile.backend.summary().replace('`', '')}.\n"
    return f"{heading}# [[provider]]\n{''.join(lines)}"


def generated_files():
    """Each file that has generated parts, with the text that it should hold."""
    parts = sections()
    files = {
        DOCS / "config.example.toml": EXAMPLE_HEAD
        + "".join(map(example_block, PROFILES.values()))
        + EXAMPLE_TAIL
    }
    for page in DOCS.glob("*.md"):
        marked = r"(?s)(<!-- generated: (\w+) -->\n).*?(?=<!-- end -->)"
        text, count = re.subn(
            marked, lambda found: f"{found[1]}\n{parts[found[2]]}\n", page.read_text("utf-8")
        )
        files |= {page: text} if count else {}
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, "utf-8")
