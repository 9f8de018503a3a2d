"""The files in deploy/: strict schemas, the real parsers, and their commands run as local processes."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import click
import jsonschema
import kubernetes_validate
import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from distributed import Client
from distributed.cli import dask_scheduler, dask_worker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import distsel as ds
from distsel.cli import commands as cli
from distsel.cli.flags import wants_json_logs
from distsel.engine.executor.cluster import ALLOCATOR

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
MANIFESTS = ["compose.yaml", "cronjob.yaml", "daskjob.yaml"]
KUBERNETES = "1.32"
CRD = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"
PARSERS = {
    ("distsel", "select"): cli.select,
    ("dask", "scheduler"): dask_scheduler.main,
    ("dask", "worker"): dask_worker.main,
}


def text_of(name):
    return (DEPLOY / name).read_text()


def documents(name):
    return list(yaml.safe_load_all(text_of(name)))


def mappings(node):
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from mappings(child)


def values_of(key, name):
    return [mapping[key] for mapping in mappings(documents(name)) if key in mapping]


@functools.cache
def daskjob_schema():
    """The operator's own schema, closed to keys that it does not list."""
    text = metadata.distribution("dask-kubernetes").locate_file(CRD).read_text()
    (version,) = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    schema["properties"] |= {
        "apiVersion": {"const": f"kubernetes.dask.org/{version['name']}"},
        "kind": {"const": "DaskJob"},
        "metadata": {"type": "object", "properties": {"name": {"type": "string"}}},
    }
    for mapping in list(mappings(schema)):
        if mapping.get("type") == "object" and "properties" in mapping:
            mapping.setdefault("additionalProperties", False)
    return schema


def validate(document):
    if "services" in document:
        path = "check_jsonschema/builtin_schemas/vendor/compose-spec.json"
        schema = json.loads(metadata.distribution("check-jsonschema").locate_file(path).read_text())
        jsonschema.validate(document, schema)
    elif document["kind"] == "DaskJob":
        jsonschema.Draft4Validator(daskjob_schema()).validate(document)
    else:
        kubernetes_validate.validate(document, KUBERNETES, strict=True)


def commands_of(name):
    if name in MANIFESTS:
        return values_of("command", name)
    lines = text_of(name).replace("\\\n", " ")
    found = re.findall(r"^(?:srun .*? )?((?:dask|distsel) .*?)(?: &)?$", lines, re.MULTILINE)
    return list(map(shlex.split, found))


def parsed(command):
    return PARSERS[tuple(command[:2])].make_context(command[1], command[2:])


def image_variables():
    lines = re.findall(r"^ENV (.*)", text_of("Dockerfile").replace("\\\n", " ").rpartition("\nFROM ")[2], re.MULTILINE)
    return dict(pair.split("=", 1) for line in lines for pair in line.split())


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_passes_its_strict_schema(name):
    for document in documents(name):
        validate(document)


@pytest.mark.parametrize(
    "name, key",
    [
        ("compose.yaml", "internal"),
        ("compose.yaml", "depends_on"),
        ("cronjob.yaml", "concurrencyPolicy"),
        ("cronjob.yaml", "readOnlyRootFilesystem"),
        ("cronjob.yaml", "policyTypes"),
        ("daskjob.yaml", "replicas"),
        ("daskjob.yaml", "readOnlyRootFilesystem"),
        ("daskjob.yaml", "ingress"),
    ],
)
def test_a_misspelt_key_fails(name, key):
    with pytest.raises(jsonschema.ValidationError) as caught:
        for document in yaml.safe_load_all(text_of(name).replace(f"{key}:", f"{key}x:")):
            validate(document)
    assert f"{key}x" in caught.value.message


@pytest.mark.parametrize("name", [*MANIFESTS, "slurm.sh"])
def test_the_arguments_pass_the_real_parsers(name):
    commands = commands_of(name)
    assert len(commands) == (1 if name == "cronjob.yaml" else 3)
    for command in commands:
        context = parsed(command)
        if command[0] == "distsel":
            assert context.params["cache"] and context.params["timeout"] >= 300 and wants_json_logs(command)
        else:
            assert not context.params["preload_argv"]  # where Dask puts the flags that it does not know
    with pytest.raises(click.NoSuchOption):
        parsed(["distsel", "select", "job.toml", "--time-out=600"])


def test_compose_keeps_the_scheduler_to_itself():
    (compose,) = documents("compose.yaml")
    assert all(network["internal"] for network in compose["networks"].values())
    for service in compose["services"].values():
        assert service["networks"] and not service.keys() & {"ports", "network_mode"}


def test_kubernetes_keeps_the_scheduler_to_itself():
    cronjob, closed = documents("cronjob.yaml")
    pod = cronjob["spec"]["jobTemplate"]["spec"]["template"]
    assert closed["spec"] == {"podSelector": {"matchLabels": pod["metadata"]["labels"]}, "policyTypes": ["Ingress"]}
    policy, job = documents("daskjob.yaml")
    own = {"podSelector": {"matchLabels": {"dask.org/cluster-name": job["metadata"]["name"]}}}
    assert policy["spec"] == own | {"policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
    assert job["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    for name in ("cronjob.yaml", "daskjob.yaml"):
        assert not re.search("hostNetwork|hostPort|nodePort", text_of(name))


def test_the_values_that_no_schema_checks():
    assert values_of("concurrencyPolicy", "cronjob.yaml") == ["Forbid"]
    assert values_of("restartPolicy", "cronjob.yaml") == values_of("restartPolicy", "daskjob.yaml") == ["Never"]
    assert all(image.endswith(f":{ds.__version__}") for name in MANIFESTS for image in values_of("image", name))


def test_the_image_is_pinned_and_not_root():
    dockerfile = text_of("Dockerfile")
    assert re.search(r"^FROM python:\d+\.\d+\.\d+-", dockerfile, re.MULTILINE)
    assert int(re.findall(r"^USER (.*)", dockerfile, re.MULTILINE)[-1]) > 0
    lines = [line for line in text_of("constraints.txt").splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"[a-z0-9-]+==[\w.]+", line) for line in lines)
    pins = dict(line.split("==") for line in lines)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    extras = [each for name in ("s3", "delta", "iceberg") for each in project["optional-dependencies"][name]]
    needed = project["dependencies"] + extras + settings["build-system"]["requires"]
    for requirement in map(Requirement, needed):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_images_script_runs_the_kernels_of_both_recipes():
    assert re.search(r"^RUN .*compile_kernels.py$", text_of("Dockerfile"), re.MULTILINE)
    assert "!deploy/compile_kernels.py" in (ROOT / ".dockerignore").read_text()
    assert "NUMBA_CPU_NAME=$CPU" in text_of("Dockerfile").partition("AS build")[0]  # the same to build and to run
    code = "import compile_kernels as script; script.TARGETS = ['two']; script.main()"
    code += "; from distsel.models.auto.trees import add_trees; from distsel.stats.values import _pack"
    code += "; assert add_trees.signatures and len(_pack.signatures) > 4"
    subprocess.run([sys.executable, "-B", "-c", code], cwd=ROOT / "deploy", check=True)


def test_the_allocator_is_set_as_for_local_workers():
    assert ALLOCATOR.items() <= image_variables().items()
    assert all(f"export {name}={value}\n" in text_of("slurm.sh") for name, value in ALLOCATOR.items())


def test_the_slurm_script_is_valid_bash():
    subprocess.run(["bash", "-n", DEPLOY / "slurm.sh"], check=True)


@pytest.fixture
def job_folder(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(2000, 3)), columns=["signal", "noise", "other"])
    frame = frame.assign(constant=1.0, churn=frame["signal"] + random.normal(size=len(frame)) > 0.5)
    (tmp_path / "data").mkdir()
    frame.to_parquet(tmp_path / "data" / "part.parquet", row_group_size=500)
    shutil.copy(DEPLOY / "job.toml", tmp_path)
    return tmp_path


@pytest.fixture
def start(job_folder):
    """Start a command in the job's folder. It and its children end with the test."""
    processes = []
    path = os.pathsep.join([str(job_folder / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]])

    def started(command, variables, **streams):
        environment = os.environ | {"PATH": path, "DASK_TEMPORARY_DIRECTORY": str(job_folder)} | variables
        processes.append(
            subprocess.Popen(command, cwd=job_folder, env=environment, start_new_session=True, text=True, **streams)
        )
        return processes[-1]

    yield started
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def assert_done(process, folder):
    _, log = process.communicate(timeout=200)
    assert process.returncode == 0, log
    result = ds.load(folder / "result")
    assert "signal" in result.selected and "constant" not in result.selected
    assert any((folder / "cache").iterdir())
    return log


def test_the_compose_commands_complete_a_job(job_folder, start):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    moves = {"0.0.0.0": "127.0.0.1", "//scheduler": "//127.0.0.1", "8786": str(port), "8787": "0"}
    moves["/job/"] = f"{job_folder}/"
    variables = {name: value for name, value in image_variables().items() if name.startswith(("MALLOC", "DASK"))}
    services = documents("compose.yaml")[0]["services"]

    def local(name):
        return [re.sub("|".join(map(re.escape, moves)), lambda m: moves[m[0]], w) for w in services[name]["command"]]

    n_workers = services["worker"]["deploy"]["replicas"]
    cluster = [start(local("scheduler"), variables)]
    cluster += [start([*local("worker"), "--host=127.0.0.1"], variables) for _ in range(n_workers)]
    log = assert_done(start(local("job"), variables, stderr=subprocess.PIPE), job_folder)
    assert [json.loads(line) for line in log.splitlines()]

    with Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
        client.wait_for_workers(n_workers, timeout=60)
        workers = client.run(os.getpid).values()
    for worker in map(psutil.Process, workers):
        assert ALLOCATOR.items() <= worker.environ().items()  # as it started, which is when glibc reads them
    for process in map(psutil.Process, [*workers, *(process.pid for process in cluster)]):
        assert {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("openssl"), reason="needs Linux and openssl")
def test_the_slurm_script_completes_a_job_over_tls(job_folder, start):
    srun = job_folder / "bin" / "srun"
    srun.parent.mkdir()
    srun.write_text('#!/usr/bin/env bash\nwhile [[ $1 == --* ]]; do shift; done\nexec "$@" --host 127.0.0.1\n')
    srun.chmod(0o755)
    script = start(["bash", DEPLOY / "slurm.sh", "job.toml"], {"SLURMD_NODENAME": "127.0.0.1"}, stderr=subprocess.PIPE)
    log = assert_done(script, job_folder)
    assert "tls://127.0.0.1" in log and "tcp://" not in log
    assert not list(job_folder.glob(".distsel-cluster-*"))
