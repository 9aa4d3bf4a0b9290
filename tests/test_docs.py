import re

from data.sources import SOURCES
from models.networks.settings import NETWORKS
from tasks.registry import TASKS
from tests.support.processes import ROOT


def keys(schema):
    for name, field in schema.model_fields.items():
        yield name
        for inner in getattr(field.annotation, "__args__", [field.annotation]):
            if hasattr(inner, "model_fields"):
                yield from keys(inner)


def test_the_config_reference_names_every_key():
    quoted = re.findall(r"`([\w.]+)`", (ROOT / "docs/config.md").read_text())
    schemas = [
        *(entry.schema for name, entry in TASKS.items() if name != "toy"),
        *SOURCES.values(),
        *NETWORKS.values(),
    ]
    every = {key for schema in schemas for key in keys(schema)}
    assert len(every) > 70
    assert every - {part for word in quoted for part in word.split(".")} == set()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
