"""The Kubernetes manifests, as far as they can be checked without a cluster."""

import yaml

from nsq_scheduler.settings import Settings
from nsq_scheduler.settings_sources import make_settings
from tests.support.daemon import Daemon
from tests.support.process import http_request
from tests.support.proxy import Proxy
from tests.support.waiting import until

from .paths import DEPLOY

FILES = {x.name: yaml.safe_load(x.read_text()) for x in (DEPLOY / "kubernetes").glob("*.yaml")}
KUSTOMIZATION = FILES.pop("kustomization.yaml")
TEMPLATE = FILES["deployment.yaml"]["spec"]["template"]
POD = TEMPLATE["spec"]
(CONTAINER,) = POD["containers"]


def test_the_parts_name_each_other():
    assert sorted(KUSTOMIZATION["resources"]) == sorted(FILES)
    assert KUSTOMIZATION["images"][0]["name"] == CONTAINER["image"]
    assert FILES["service.yaml"]["spec"]["selector"] == TEMPLATE["metadata"]["labels"]
    for name in ("deployment.yaml", "disruption-budget.yaml"):
        assert FILES[name]["spec"]["selector"]["matchLabels"] == TEMPLATE["metadata"]["labels"]


def test_the_pod_suits_the_image_and_the_settings():
    (generated,) = KUSTOMIZATION["configMapGenerator"]
    assert {"configMapRef": {"name": generated["name"]}} in CONTAINER["envFrom"]
    settings = make_settings(dict(line.split("=", 1) for line in generated["literals"]))
    assert POD["terminationGracePeriodSeconds"] * 1000 > settings.shutdown_grace
    assert CONTAINER["ports"][0]["containerPort"] == Settings().port
    assert f"USER {POD['securityContext']['runAsUser']}\n" in (DEPLOY / "Dockerfile").read_text()


def test_the_probes_need_no_token_and_an_outage_restarts_no_pod(tmp_path, nsqd, topic):
    def probe(kind):
        path = CONTAINER[f"{kind}Probe"]["httpGet"]["path"]
        return http_request(daemon.port, "GET", path, None, {"Host": "10.0.0.7:9937"})[0]

    with Proxy(nsqd.tcp_port) as proxy:
        daemon = Daemon(
            tmp_path,
            SQL_URL=f"sqlite:///{tmp_path}/timers.db",
            NSQD_TCP_ADDRESSES=f"127.0.0.1:{proxy.port}",
            NSQD_HTTP_ADDRESSES=nsqd.settings["NSQD_HTTP_ADDRESSES"],
            SCHEDULER_TOPIC=topic,
            API_TOKEN="token",
        )
        with daemon:
            assert probe("readiness") == 200
            proxy.refuse()
            until(lambda: probe("readiness") == 503)
            assert (probe("startup"), probe("liveness")) == (200, 200)
