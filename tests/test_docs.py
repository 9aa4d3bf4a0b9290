import inspect
import re
import shlex

import pytest

import ardm
from tests.support.interface import SCRIPTS, config_fields, flags, methods
from tests.support.processes import ROOT

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_the_config_reference_names_every_key_and_no_other():
    page = PAGES[ROOT / "docs/config.md"]
    every = {key.rpartition(".")[2] for key, _ in config_fields()}
    quoted = {part for word in re.findall(r"`([\w.]+)`", page) for part in word.split(".")}
    assert len(every) > 70
    assert every - quoted == set()
    tables = re.sub(r"(?s)\| (Factor|`model.network.name`) \|.*?\n\n", "", page)
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]*)", tables))
    assert {key.rpartition(".")[2] for key in re.findall(r"`([\w.]+)`", first_cells)} <= every


def test_the_api_page_lists_every_name_with_its_arguments():
    page = PAGES[ROOT / "docs/api.md"]
    for name, value in (*((n, getattr(ardm, n)) for n in ardm.__all__), *methods().items()):
        assert f"`{name}" in page
        if inspect.isfunction(value):
            listed = re.findall(rf"`{name}\((.*?)\)`", page)
            wanted = [key for key in inspect.signature(value).parameters if key != "self"]
            assert wanted in [re.findall(r"(?:^|, )\*?(\w+)", each) for each in listed], name


@pytest.mark.parametrize("script", SCRIPTS[:4])
def test_the_docs_name_every_flag_and_their_commands_use_no_other(script):
    text = "\n".join(PAGES.values()).replace("\\\n", " ")
    assert {flag for flag in flags(script) if flag not in text} <= {"--help", "-h"}
    for line in re.findall(rf"(?m)^(?:python {script}\.py|ardm {script}) (.*)", text):
        words = shlex.split(line, comments=True)
        assert {word for word in words if word.startswith("-")} <= flags(script), line


def test_links_and_configs_that_the_pages_name_exist():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)", text):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, (page, anchor)
        assert all((ROOT / name).exists() for name in re.findall(r"configs/\w+\.yaml", text))
