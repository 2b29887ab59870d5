"""`fracspawner validate`, on settings files and on Helm values."""

from pathlib import Path

import pytest

from fracspawner.cli import main

BASE = str(Path(__file__).parents[2] / "helm-values" / "base.yaml")
WORKING = """
hub:
  image: {name: registry.local/hub}
  config: {JupyterHub: {authenticator_class: github}, Authenticator: {admin_users: [ada]}}
custom: {fracspawner: {pools: {t4: {vram: 15GiB, max_cards: 2}}}}
"""
A_CLAIM = (
    "kubespawner_override: {extra_pod_config: "
    "{resourceClaims: [{name: gpu, resourceClaimTemplateName: fracspawner-card}]}}"
)
THEIR_CLAIM = A_CLAIM.replace("fracspawner-card", "theirs")
AMD_POOL = "pools: {u: {vendor: amd, vram: 64GiB, max_cards: 1, kubernetes: {card_access: %s}}}"
NPU_POOL = "pools: {u: {places: 2, kubernetes: {resource: a.org/npu}}}"
A_LIMIT = "resources: {limits: {nvidia.com/gpu: 1}}"


@pytest.fixture
def validate(tmp_path, capsys):
    def run(*texts, before=()):
        paths = [tmp_path / f"{number}.yaml" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        code = main(["validate", *before, *map(str, paths)])
        return code, "".join(capsys.readouterr())

    return run


def ours(text):
    return f"custom: {{fracspawner: {{{text}}}}}"


def hub(config, more=""):
    return f"hub: {{config: {{{config}}}, {more}}}"


def pool_on(label, more=""):
    return ours(f"pools: {{t4: {{kubernetes: {{node_selector: {{{label}}}, {more}}}}}}}")


def profile_list(entry):
    return f"singleuser: {{profileList: [{{display_name: GPU, {entry}}}]}}"


NO_LOGIN = "JupyterHub: {authenticator_class: null}"
NO_ADMIN = "Authenticator: {admin_users: []}"
ONE_CARD = "kubespawner_override: {extra_resource_limits: {nvidia.com/gpu: 1}}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_is_summed_up(validate, encoding):
    text = "pools: {t4: {vram: 15GiB}}\r\nprofiles: {cpu: , small: {vram: 2 GB}}\r\n"
    code, said = validate(text.encode(encoding))
    assert code == 0
    assert said.endswith("valid, with 1 pool, 2 profiles and 1 course.\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("profiles: {small: {vram: 2}}", ["profiles.small.vram", "got 2", "expected"]),
        ("profils: {}", ["profils", "did you mean profiles"]),
        ("courses: {dl: {profiles: [big]}}", ["courses.dl.profiles", "'big'"]),
        ("pools: {}\npools: {}", ["'pools' is given twice"]),
        ("pools: [", ["not valid YAML"]),
        ("- pools", ["expected keys"]),
        (b"\x89PNG\x00\xff", ["is not text"]),
    ],
)
def test_a_wrong_settings_file_names_the_cause(validate, text, words):
    code, said = validate(text)
    assert code == 1
    assert [word for word in words if word not in said] == []


def test_a_missing_file_and_no_file(capsys, tmp_path):
    assert main(["validate", str(tmp_path / "absent.yaml")]) == 1
    assert "cannot read" in capsys.readouterr().err
    assert main(["validate"]) == 1


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (ours("autostop: {idle: 30}"), "custom.fracspawner.autostop.idle: got 30"),
        (ours("pools: {t4: {max_card: 1}}"), "did you mean max_cards"),
        (ours("pools: {l4: {max_cards: 1}}"), "pools.l4.vram: this key is required"),
        (ours("pools: {t4: {kubernetes: {resource: gpu}}}"), "such as nvidia.com/gpu"),
        (ours("pools: {t4: {vendor: amd}}"), "got default-runtime; expected dra, since only a"),
        (ours(f"{AMD_POOL % 'cdi'}, kubernetes: {{card_access: dra}}"), "got cdi; expected dra"),
        (ours(f"{AMD_POOL % 'dra'}, kubernetes: {{card_access: dra}}"), "as the pool t4 has"),
        (ours("pools: {part: {vendor: amd, places: 8}}"), "expected AMD's, such as amd.com/gpu"),
        (
            ours("pools: {a: {places: 8, vram: 9GiB, kubernetes: {resource: amd.com/gpu}}}"),
            "given out whole",
        ),
        (
            ours(f"{NPU_POOL}, profiles: {{p: {{pool: u, dedicated: true}}}}"),
            "p.dedicated: expected no",
        ),
        (ours("pools: {npu: {places: 8}}"), "name it in kubernetes.resource"),
        (ours("pools: {t4: {kubernetes: {count: 2}}}"), "since a holder takes one card"),
        (ours("pools: {t4: {places: 2, kubernetes: {count: 2}}}"), "ceiling covers one card"),
        (ours("pools: {t4: {kubernetes: {count: 0}}}"), "pools.t4.kubernetes.count"),
        (ours("courses: {dl: {students: [00412]}}"), "students.0: Helm reads 00412"),
        (ours("courses: {dl: {students: [no]}}"), 'write "no"'),
        (ours("service: {port: 9000}"), "hub.service.extraPorts: lacks port 9000"),
        (ours("kubernetes: {agent_port: 9001}"), "slices cannot reach their agents"),
        ("custom: {fracspawner: [pools]}", "expected keys and values"),
        ("custom: {fracspwner: {}}", "did you mean fracspawner"),
        ("fracspawner: {pools: {}}", "go under custom.fracspawner"),
        ("hub: {image: {tag: 1.10}}", "hub.image.tag: reads as 1.1, and"),
        ("singleuser: {image: {tag: 2025}}", "singleuser.image.tag: reads as 2025, and"),
        ("singleusers: {}", "did you mean singleuser"),
        ("singleuser: {networkPolicy: {egress: [{ports: [{port: 443}]}]}}", "port 10103"),
        ("hub: {networkPolicy: {ingress: []}}", "no pod can reach the service"),
        ("hub: {extraEnv: [{name: TZ, value: UTC}]}", "FRACSPAWNER_POD_IP"),
        ("hub: {db: {type: sqlite-memory}}", "would lose all balances"),
        ("hub: {db: {type: postgres}, extraEnv: {FRACSPAWNER_DATABASE_URL: x}}", "change all keys"),
        ("singleuser: {extraResource: {limits: {nvidia.com/gpu: 1}}}", "a whole nvidia.com/gpu"),
    ],
)
def test_values_that_would_break_the_hub_are_refused(validate, text, word):
    code, said = validate(WORKING, text, before=[BASE])
    assert code == 1
    assert word in said


@pytest.mark.parametrize(
    "text",
    [
        ours('courses: {dl: {students: ["00412", "no", 412], lab_only: yes}}'),
        ours("autostop: {idle: off}"),
        ours(AMD_POOL % "dra"),
        ours(NPU_POOL),
        "singleuser: {networkPolicy: {enabled: false, egress: []}}",
        "singleuser: {networkPolicy: {egress: [], egressAllowRules: {privateIPs: true}}}",
        "singleuser: {networkPolicy: {egress: [{ports: [{port: 10000, endPort: 11000}]}]}}",
        "hub: {db: {type: mysql}, extraVolumeMounts: [{mountPath: /srv/jupyterhub}]}",
        "custom: {another_tool: 007}",
        hub(NO_LOGIN, "extraConfig: {login: c.JupyterHub.authenticator_class = Ours}"),
        hub(NO_ADMIN, "loadRoles: {admin: {groups: [staff]}}"),
        hub(f"{NO_ADMIN}, GenericOAuthenticator: {{admin_groups: [staff]}}"),
        profile_list(ONE_CARD.replace("1", "0")),
        pool_on("nvidia.com/gpu.sharing-strategy: none"),
        pool_on("cloud.google.com/gke-accelerator: t4", "card_access: dra"),
        pool_on("eks.amazonaws.com/compute-type: auto", "card_access: dra"),
        profile_list(THEIR_CLAIM),
        pool_on("nvidia.com/gpu.replicas: 1, nvidia.com/mig.config: all-disabled"),
        "singleuser: {extraTolerations: [{key: spot, operator: Exists}]}",
        "singleuser: {image: {tag: 2025-09-15}}",
        "",
    ],
)
def test_other_ways_of_saying_it_pass(validate, text):
    code, said = validate(WORKING, text, before=["--strict", BASE])
    assert (code, "warning" in said) == (0, False), said


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("cull: {enabled: true}", "silent training"),
        (hub(NO_LOGIN), "with dummy, people can log in under any name"),
        (hub("JupyterHub: {authenticator_class: jupyterhub.auth.DummyAuthenticator}"), "any name"),
        (hub(NO_ADMIN), "nobody can manage the hub"),
        (profile_list(ONE_CARD), "profileList.0.kubespawner_override.extra_resource_limits: gives"),
        (profile_list(f"profile_options: {{a: {{choices: {{b: {{{ONE_CARD}}}}}}}}}"), "gpu away"),
        (hub("KubeSpawner: {extra_resource_guarantees: {nvidia.com/gpu: 1}}"), "gpu away"),
        (f"singleuser: {{extraContainers: [{{{A_LIMIT}}}]}}", "gives nvidia.com/gpu away"),
        (profile_list(f"kubespawner_override: {{extra_container_config: {{{A_LIMIT}}}}}"), "away"),
        (f"{profile_list(THEIR_CLAIM)}\n{ours('kubernetes: {card_access: dra}')}", "a card away"),
        (hub(NO_LOGIN, "extraConfig: {a: '# c.JupyterHub.authenticator_class = X'}"), "any name"),
        ("hub: {extraConfig: {a: c.JupyterHub.authenticator_class = 'dummy'}}", "any name"),
        (hub("JupyterHub: {authenticator_class: dummy}", "existingSecret: s"), "any name"),
        (hub(f"{NO_ADMIN}, DummyAuthenticator: {{admin_users: [a]}}"), "nobody can manage"),
        (pool_on("cloud.google.com/gke-nodepool: t4"), "since GKE"),
        (pool_on("nvidia.com/gpu.product: A100-SXM4-40GB-MIG-1g.5gb"), "divided by MIG"),
        (pool_on("nvidia.com/mig.config: all-1g.5gb"), "divided by MIG"),
        (pool_on("nvidia.com/gpu.replicas: 4"), "one card to several pods"),
        (pool_on("eks.amazonaws.com/instance-gpu-name: t4"), "since EKS"),
        (pool_on("a: b", "claim_template: t4"), "claim_template: does nothing"),
        (pool_on("a: b", "card_access: dra, resource: a.org/b"), "resource: does nothing"),
        (hub("KubeSpawner: {enable_user_namespaces: true}"), "not supported"),
        ("singleuser: {extraTolerations: [{operator: Exists}]}", "one with no key lets CPU"),
        (hub("KubeSpawner: {tolerations: {a: {key: nvidia.com/gpu}}}"), "lets CPU servers take"),
        (profile_list(A_CLAIM), "resourceClaimTemplateName: gives a card away"),
        (pool_on("nvidia.com/gpu.product: Tesla-T4-SHARED"), "one card to several pods"),
        (pool_on("eks.amazonaws.com/compute-type: auto"), "holders cannot work, since EKS"),
        (pool_on("cloud.google.com/gke-accelerator: t4"), "holders cannot work, since GKE"),
        (ours("pools: {t4: {kubernetes: {resource: nvidia.com/gpu.shared}}}"), "not a whole card"),
        ("singleuser: {extraTolerations: [{key: nvidia.com/gpu}]}", "lets CPU servers take"),
        (f"{ours(NPU_POOL)}\nsingleuser: {{extraTolerations: [{{key: a.org/npu}}]}}", "lets CPU"),
        (f"{ours(NPU_POOL)}\nsingleuser: {{extraResource: {{limits: {{a.org/npu: 1}}}}}}", "whole"),
        ("hub: {db: {pvc: {storageClassName: efs-sc}}}", "SQLite is not safe"),
        ("hub: {extraConfig: {zzz: pass}}", "runs after zz-fracspawner"),
        (ours("pools: {t4: {max_cards: null}}"), "nothing limits"),
        (ours("pools: {t4: {warm_cards: 3}}"), "max_cards is 2, so 3 will never stand ready"),
    ],
)
def test_a_warning_fails_only_when_strict(validate, text, word):
    code, said = validate(WORKING, text, before=[BASE])
    assert code == 0
    assert word in said
    assert validate(WORKING, text, before=["--strict", BASE])[0] == 1


def test_values_of_a_chart_that_depends_on_the_hubs(validate):
    code, said = validate("jupyterhub: {custom: {fracspawner: {prices: {cpu_hour: -1}}}}")
    assert code == 1
    assert "prices.cpu_hour" in said
