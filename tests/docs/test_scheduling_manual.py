import re

from tests.support.checkout import ROOT
from workers.admin.config_file import read_settings

MANUAL = (ROOT / "docs/operate/scheduling.md").read_text()


def test_the_example_means_what_the_page_says(tmp_path):
    example, _ = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "workers.yaml").write_text(example)
    settings = read_settings(str(tmp_path / "workers.yaml"))
    owners = map(settings.owner, ("research", "interns", "ada"))
    assert [(each.weight, each.max_gpus) for each in owners] == [(2, None), (1, 8), (1, 64)]
    assert settings.scheduling.reserve_after == 300
