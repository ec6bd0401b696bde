"""The README's examples, run as they stand in a sandbox."""

import os
import re
import subprocess

from broker.jobfiles import read_jobs
from broker.submit.submission import check_submission
from tests.support.checkout import ROOT, blocks
from tests.support.shell import path_with_broker
from workers.admin.config_file import read_settings
from workers.config.settings import Settings


def test_the_examples_run(server_programs, tmp_path):
    (tmp_path / "example.py").write_text("".join(blocks("README.md", "python")))
    # The make targets install things, and CI runs them.
    script = "".join(each for each in blocks("README.md", "sh") if not each.startswith("make "))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("BROKER_")}
    environment["PATH"] = path_with_broker()
    ran = subprocess.run(
        ["broker", "sandbox", "--", "sh", "-ec", f"{script}\npython example.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"succeeded +east", ran.stdout)
    assert re.search(r"west +H100", ran.stdout)
    assert ran.stdout.endswith("succeeded {'loss': 0.25}\n")


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    links = {
        page: {
            (page.parent / target).resolve()
            for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
        }
        for page in pages
    }
    assert [target for targets in links.values() for target in targets if not target.exists()] == []
    assert {page.resolve() for page in pages[1:]} <= links[pages[0]]


def test_every_link_to_a_section_leads_to_a_heading():
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
            text = (page.parent / (target or page.name)).read_text().lower()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in anchors, (page.name, target)


def test_one_page_has_every_setting_of_the_worker_config():
    page = (ROOT / "docs/reference/worker-config.md").read_text()
    types = Settings.model_json_schema()["$defs"].values()
    fields = (name for each in types for name in each.get("properties", ()))
    names = {*Settings.model_fields, *fields}
    assert {name for name in names if not re.search(rf"[`.{{]{name}[`.:]", page)} == set()


def test_the_workers_files_in_the_manual_are_valid(tmp_path):
    pages = ("reference/worker-config.md", "operate/guarantees.md", "operate/security.md")
    pages += ("operate/teams.md",)
    examples = [each for page in pages for each in blocks(f"docs/{page}", "yaml")]
    assert examples
    for text in examples:
        (tmp_path / "workers.yaml").write_text(text)
        assert read_settings(str(tmp_path / "workers.yaml")).model_fields_set


def test_the_lifecycle_example_is_a_valid_submission(tmp_path):
    (tmp_path / "jobs.yaml").write_text(blocks("docs/jobs/lifecycle.md", "yaml")[0])
    jobs = list(read_jobs([str(tmp_path / "jobs.yaml")]))
    check_submission(jobs)
    assert [(job.name, job.after) for job in jobs] == [("prepare", ()), ("train", ("prepare",))]
