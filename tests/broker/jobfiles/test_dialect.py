"""Task files of SkyPilot and Konduktor."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from benchmarks.task_files import outcome_of
from broker import JobSpec
from broker.jobfiles import as_yaml_item, read_jobs
from broker.jobfiles.dialect import unsupported
from broker.model.options import contexts_of
from tests.support.checkout import ROOT

GUIDE = (ROOT / "docs/start/migrating.md").read_text()
SCHEMA = Draft202012Validator(json.loads((ROOT / "schemas/job-file.schema.json").read_text()))


@pytest.fixture
def outcome(tmp_path):
    def outcome(text):
        (tmp_path / "task.yaml").write_text(text)
        return outcome_of(tmp_path / "task.yaml")

    return outcome


TRANSLATED = {
    "resources: {gpus: L4, priority: 5}": "{resources: {accelerators: L4}, priority: 5}",
    "resources: {cloud: Kubernetes, region: a/b}": "resources: {infra: k8s/a/b}",
    "resources: {cloud: k8s, any_of: [{region: a}, {region: b}]}": (
        "resources: {infra: k8s, any_of: [{infra: k8s/a}, {infra: k8s/b}]}"
    ),
    "resources: {job_recovery: {max_restarts_on_errors: 2, recover_on_exit_codes: 33}}": (
        "{retries: 2, recover_on_exit_codes: [33]}"
    ),
    "resources: {spot_recovery: {max_restarts_on_errors: 2}}": "retries: 2",
    "resources: {job_recovery: none}": "infra_retries: 0",
    "{num_nodes: 2, resources: {job_config: {max_restarts: 1, completions: 2}}}": (
        "{num_nodes: 2, retries: 1}"
    ),
    "resources: {labels: {maxRunDurationSeconds: '60', a: b}}": (
        "{timeout: 60, resources: {labels: {a: b}}}"
    ),
    "experimental: {config_overrides: {kubernetes: {quota: {queue: q}}}}": (
        "config: {kubernetes: {kueue: {local_queue_name: q}}}"
    ),
    "{secrets: ['secrets:a', b], managed_secrets: [c]}": "secrets: [a, b, c]",
    "secrets: {'secrets:a': , B: x}": "{secrets: [a], secret_envs: {B: x}}",
    "{envs: {A: x}, workdir: $A/$AB, file_mounts: {'/${A}': {name: $A, mode: copy}}}": (
        "{envs: {A: x}, workdir: x/$AB, file_mounts: {/x: {name: x, mode: COPY}}}"
    ),
    "{params: {A: x}, volumes: {/v: $A}}": "{params: {A: x}, volumes: {/v: x}}",
    "{secrets: {A: x}, workdir: $A}": "{secret_envs: {A: x}, workdir: $A}",
    "{secrets: {A: }, envs: {A: x, B: b}}": "{secret_envs: {A: x}, envs: {B: b}}",
    "{envs: {A: }, resources: {zone: , cloud: }}": "envs: {A: given}",
}


@pytest.mark.parametrize(("theirs", "ours"), TRANSLATED.items())
def test_spellings_are_translated_and_fit_the_schema(outcome, theirs, ours):
    found = outcome(theirs)
    assert (found.errors, found.ignored) == ([], [])
    assert found.jobs == [JobSpec(**yaml.safe_load(ours))]
    SCHEMA.validate(yaml.safe_load(theirs))


@pytest.mark.parametrize(
    ("text", "ignored"),
    [
        ("resources: {cloud: aws, region: r}", ["resources.cloud", "resources.region"]),
        ("resources: {ordered: [{infra: aws/r}, {infra: GCP}]}", ["resources.ordered[].infra"]),
        ("resources: {infra: '*/us-east-1'}", ["resources.infra"]),
        ("resources: {job_recovery: FAILOVER}", ["resources.job_recovery"]),
        ("{run: a, resources: {autostop: 5}}", ["resources.autostop"]),
        ("experimental: {config_overrides: {gcp: {a: b}}}", ["experimental.config_overrides.gcp"]),
    ],
)
def test_what_is_ignored_is_named(outcome, text, ignored):
    found = outcome(text)
    assert (found.errors, found.ignored) == ([], ignored)
    assert contexts_of(found.jobs[0].resources) is None
    SCHEMA.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("resources: {network_tier: gold}", "standard and best"),
        ("resources: {priority_class: high}", "kueue.x-k8s.io/priority-class"),
        ("resources: {autostop: 5}", "as soon as the job ends"),
        ("resources: {max_hourly_cost: 5}", "no prices"),
        ("resources: {job_recovery: FAILOVER}", "whichever context"),
        ("resources: {region: east}", "infra: k8s/NAME"),
        ("resources: {infra: '*/east'}", "infra: k8s/NAME"),
        ("resources: {infra: ssh/lab}", "only on Kubernetes"),
        ("api_server_access: true", "no SkyPilot server"),
        ("config: {active_workspace: a}", "workspace"),
        ("config: {kubernetes: {kueue: {admission_timeout: 5}}}", "queue_timeout"),
        ("file_mounts: {/a: {name: a, type: DATASET_RW}}", "cache"),
    ],
)
def test_what_skypilot_acts_on_in_kubernetes_is_not_put_down_to_cloud_vms(tmp_path, text, words):
    (path := tmp_path / "task.yaml").write_text(f"- {{run: a, {text}}}\n- resources: {{zone: z}}")
    warnings = []
    list(read_jobs([str(path)], warn=warnings.append))
    own, cloud = warnings
    assert words in own
    assert "cloud VMs" not in own
    assert cloud == "these fields are ignored, since they only matter for cloud VMs: resources.zone"


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("service: {replicas: 2}", "service"),
        ("pool: {}", "pool"),
        ("name: a\nexecution: parallel\n---\nrun: a", "execution"),
        ("resources: {autostop: 5}", "run"),
        ("resources: {infra: east}", "resources.infra"),
        ("resources: {cloud: kuberentes}", "resources.cloud"),
        ("resources: {image_id: ami-0abc}", "resources.image_id"),
        ("resources: {any_of: [{image_id: 'skypilot:gpu-1'}]}", "resources.any_of[0].image_id"),
        ("resources: {cloud: aws, image_id: {r: a, s: b}}", "resources.image_id"),
        ("resources: {instance_type: p3.2xlarge}", "resources.instance_type"),
        ("resources: {gpus: L4, accelerators: T4}", "resources.gpus"),
        ("resources: {gpus: 'L4:x'}", "resources.gpus"),
        ("resources: {job_config: {completions: 3}}", "resources.job_config.completions"),
        ("resources: {job_recovery: {retry: 3}}", "resources.job_recovery.retry"),
        ("managed_secrets: [{a: {mount_path: /a}}]", "managed_secrets"),
        ("file_mounts: {/a: {name: a, type: DATASET_RO}}", "file_mounts./a.type"),
        ("{envs: {A: a}, file_mounts: {/$A: x, /a: y}}", "file_mounts"),
    ],
)
def test_what_is_refused_is_named(outcome, text, field):
    assert [error.partition(": ")[0] for error in outcome(text).errors] == [field]


def test_a_translated_field_keeps_its_line_and_name(problems):
    assert problems("run: a\nresources:\n  cpus: 1\n  priority: high") == [
        "job.yaml:4: resources.priority: must be a whole number"
    ]


def test_jobs_that_share_an_anchor_are_each_translated(outcome):
    found = outcome("- resources: &r {priority: 3}\n- resources: *r")
    assert [job.priority for job in found.jobs] == [3, 3]


def test_a_pipeline_is_a_chain_of_unique_names(read):
    assert read("name: p\n---\nname: a\n---\nname: a\n---\nname: a-2\n---\nafter: [x]") == [
        {"name": "a", "group": "p"},
        {"name": "a-3", "group": "p", "after": ["a"]},
        {"name": "a-2", "group": "p", "after": ["a-3"]},
        {"name": "p-4", "group": "p", "after": ["x", "a-2"]},
    ]
    assert [job["name"] for job in read("run: a\n---\nrun: b")] == ["job-1", "job-2"]


def test_a_pipeline_has_a_limit(problems):
    assert "at most 1,000 documents" in problems("run: a\n---\n" * 1001)[0]


@pytest.mark.parametrize("field", ["envs", "secrets"])
def test_a_variable_without_a_value_says_what_to_pass(problems, field):
    [problem] = problems(f"run: a\n{field}:\n  TOKEN:")
    assert problem.startswith(f"job.yaml:3: {field}.TOKEN: has no value. Pass --env TOKEN=...")


@pytest.mark.parametrize(
    "secrets",
    ["{A: *hunter2}", "{A: !hunter2 }", "{A:hunter2}", "{A: {hunter2, hunter2}}", "[A=hunter2]"],
)
def test_errors_hold_no_secret(problems, secrets):
    assert "hunter2" not in str(problems(f"secrets: {secrets}"))


@pytest.mark.parametrize("name", ["job.yaml", "job.json"])
def test_pod_config_is_typed_and_variables_are_text(read, name):
    spec = '{"hostIPC": true, "priority": 10, "a": "10", "b": "0o7", "env": [{"value": 1}]}'
    text = '{"envs": {"A": 1.10}, "config": {"kubernetes": {"pod_config": {"spec": SPEC}}}}'
    [job] = read(text.replace("SPEC", spec), name)
    assert job["envs"] == {"A": "1.10"}
    expected = json.loads(spec) | {"env": [{"value": "1"}]}
    assert job["config"]["kubernetes"]["pod_config"]["spec"] == expected
    assert read(as_yaml_item(job)) == [job]


def test_the_guide_is_true_and_names_every_field(outcome):
    theirs, ours = map(outcome, re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL))
    assert theirs.jobs == ours.jobs != []
    assert theirs.ignored == ["resources.disk_tier"]
    tables = [v for name, v in vars(unsupported).items() if name.isupper() and isinstance(v, dict)]
    for table in tables:
        for field in table.keys() - unsupported.CLOUDS:
            assert re.search(rf"[`.]{field}`", GUIDE), field
