"""The Grafana dashboard's queries and the alert rules, on a Prometheus that scrapes the demo."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import requests
import yaml

from tests.hub.test_demo import demo, start_server
from tests.support import needs
from tests.support.hub import wait_for
from tests.support.receivers import free_port

FOLDER = Path(__file__).parents[2] / "helm-values"
DASHBOARD = json.loads((FOLDER / "grafana-dashboard.json").read_text())
[RULES] = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
QUERIES = {
    (panel["title"], target["legendFormat"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
API = "services/fracspawner/api"


@contextmanager
def prometheus(folder, ready):
    """With the scrape job of docs/monitoring.md. Gives a function that asks its API."""
    hub, address = urlsplit(ready["url"]), f"127.0.0.1:{free_port()}"
    job = {
        "job_name": "fracspawner",
        "metrics_path": f"{hub.path}{API}/metrics",
        "authorization": {"credentials": ready["token"]},
        "static_configs": [{"targets": [hub.netloc]}],
    }
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": [str(FOLDER / "alerts.yaml")],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    command = [needs.program("prometheus"), "--config.file=prometheus.yaml"]
    command += ["--storage.tsdb.path=series", f"--web.listen-address={address}"]

    def ask(path, **parameters):
        with suppress(requests.ConnectionError):
            response = http.get(f"http://{address}/api/v1/{path}", params=parameters, timeout=60)
            if response.status_code != 503:  # It is still starting.
                assert response.ok, (parameters, response.text)
                return response.json()["data"]
        assert process.poll() is None, "Prometheus exited"
        return None

    with requests.Session() as http, subprocess.Popen(command, cwd=folder) as process:
        http.trust_env = False
        try:
            wait_for(lambda: ask("metadata"), "the first scrape")
            yield ask
        finally:
            process.kill()


def test_every_panel_has_data_and_the_rules_follow_the_hub(tmp_path):
    def series(expression):
        filled = expression.replace("$pool", ".+").replace("$__rate_interval", "5m")
        found = ask("query", query=filled)["result"]
        return [(x["metric"], float(x["value"][1])) for x in found if x["value"][1] != "NaN"]

    def panel(title, legend=None):
        return [value for _, value in series(QUERIES[title, legend or title])]

    def troubles():
        return {each["labels"]["alertname"] for each in ask("alerts")["alerts"]}

    with demo(tmp_path / "demo", "--simulate") as hub, prometheus(tmp_path, hub.ready) as ask:
        wait_for(lambda: panel("Service") == [1] and not troubles(), "a healthy hub")
        assert (panel("Alerts"), panel("Slices")) == ([0], [0])

        start_server(hub, "student1", "small")
        lab = {"minutes": 60, "profile": "small", "course_pays": True}
        lab["start"] = f"{datetime.now(UTC) + timedelta(2):%Y-%m-%dT%H:%M}"
        booked = hub.call("POST", f"{API}/courses/dl101/labs", json=lab)["cost"]
        amount = round(booked * 1.1, 4)
        hub.call("PUT", f"{API}/funds/faculty", json={"amount": amount})
        hub.call("PATCH", f"{API}/courses/dl101", json={"budget": amount, "fund": "faculty"})
        expected = {"FracspawnerBudgetLow", "FracspawnerFundLow"}
        wait_for(lambda: troubles() == expected, "the rules about credits")
        wait_for(lambda: panel("Alerts") == [2] and panel("Slices") == [1], "our own alerts")
        assert 0.9 < panel("Budgets", "{{course}}")[0] == panel("Funds", "{{fund}}")[0] <= 1
        assert panel("VRAM", "leased") == [2 * 2**30]
        assert series('fracspawner_wait_seconds_count{outcome="started"}')[0][1] == 1

        for (title, legend), expression in QUERIES.items():
            if title == "Slowdown":  # It is unknown while no slice works, so it is only declared.
                assert series(expression) == [] and expression.split("{")[0] in ask("metadata")
                continue
            found = wait_for(lambda e=expression: series(e), f"data in the panel {title}", 60)
            assert set(re.findall(r"{{(\w+)}}", legend)) <= found[0][0].keys(), title
        [choice] = (x["query"] for x in DASHBOARD["templating"]["list"] if x["name"] == "pool")
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", choice).groups()
        assert ask(f"label/{label}/values", **{"match[]": metric}) == ["local"]

        # A rule on a misspelt metric would be healthy, and never fire.
        used = set(re.findall(r"fracspawner_\w+", " ".join(x["expr"] for x in RULES["rules"])))
        assert used <= set(ask("label/__name__/values"))
        [group] = ask("rules")["groups"]
        assert [each["health"] for each in group["rules"]] == ["ok"] * len(RULES["rules"])

        hub.terminate()
        wait_for(lambda: troubles() == {"FracspawnerDown"}, "the rule about an outage")
        assert panel("Service") == [0]
