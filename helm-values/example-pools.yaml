# yaml-language-server: $schema=values.schema.json
#
# One course that fills four T4s of its own first, and then rents T4s in either of two zones.
# Copy it to my-values.yaml, put in your image's name, replace each CHANGE_ME, and give it after
# base.yaml and your platform's overlay, such as gpu-operator.yaml.
#
# It expects one cluster, whose own GPU nodes have the label example.org/site=campus and two cards
# each, and an autoscaler for the others. A server can start in any of the pools, so homes must be
# on storage that every node can mount, such as NFS.
#
# Tested: checked against the chart's schema and by `fracspawner validate --strict`. Starts and a
# lab have moved on from an empty pool on a real cluster, with simulated cards. Never run under an
# autoscaler.

hub:
  image: &ours
    name: registry.example.org/fracspawner
    tag: "0.1.0"
  # An OAuth app from https://github.com/settings/applications/new. Any of the chart's other real
  # logins serves as well: https://z2jh.jupyter.org/en/stable/administrator/authentication.html
  config:
    JupyterHub:
      authenticator_class: github
    GitHubOAuthenticator:
      client_id: CHANGE_ME_client_id
      client_secret: CHANGE_ME_client_secret
      oauth_callback_url: https://CHANGE_ME_host/hub/oauth_callback
    Authenticator:
      admin_users: [CHANGE_ME_admin]
      allowed_users: [CHANGE_ME_instructor, CHANGE_ME_student]

# Point this name at the address of the Service proxy-public.
proxy:
  https:
    enabled: true
    hosts: [CHANGE_ME_host]
    letsencrypt:
      contactEmail: CHANGE_ME_email

# Every server's start needs our image on its node.
prePuller:
  extraImages:
    fracspawner: *ours

singleuser:
  # A stock image. It needs nothing of ours.
  image:
    name: quay.io/jupyter/pytorch-notebook
    tag: cuda12-python-3.12
  # A new node must pull that image, which takes longer than the chart's 300 s allow.
  startTimeout: 900

custom:
  fracspawner:
    pools:
      campus:
        model: Tesla T4
        vram: 15GiB
        max_cards: 4
        # What a node has left for slices, divided by its cards.
        cpu: 7
        ram: 26GiB
        kubernetes:
          node_selector: {example.org/site: campus}
          wait_for_node: 15s # No node will be added here, so a start soon moves on.
      cloud-a:
        model: Tesla T4
        vram: 15GiB
        max_cards: 8
        cpu: 7
        ram: 26GiB
        cost_hour: 0.75
        kubernetes:
          node_selector:
            node.kubernetes.io/instance-type: g4dn.2xlarge
            topology.kubernetes.io/zone: eu-central-1a
          wait_for_scale_up: 8m # A zone that has delivered nothing by then is passed over.
      cloud-b:
        model: Tesla T4
        vram: 15GiB
        max_cards: 8
        cpu: 7
        ram: 26GiB
        cost_hour: 0.75
        kubernetes:
          node_selector:
            node.kubernetes.io/instance-type: g4dn.2xlarge
            topology.kubernetes.io/zone: eu-central-1b
          wait_for_scale_up: 8m # A zone that has delivered nothing by then is passed over.
    currency: EUR

    prices:
      vram_gib_hour: 0.1

    # Helm sorts keys, so the spawn page shows these in alphabetical order.
    profiles:
      cpu:
        name: CPU only
        cpu: 1
        ram: 2GiB
      eighth:
        name: An eighth of a T4
        pool: [campus, cloud-a, cloud-b] # In order of preference.
        vram: 1/8
        cpu: 0.8
        ram: 3GiB
      project:
        name: Two whole T4s
        pool: campus
        dedicated: true
        cards: 2
        cpu: 6
        ram: 24GiB

    autostop:
      idle: 30m
      max_runtime: 8h

    courses:
      dl101:
        name: Deep Learning
        department: Computer Science
        time_zone: Europe/Berlin
        instructors: [CHANGE_ME_instructor]
        students: [CHANGE_ME_student] # Or hub groups, or a class list that the instructor uploads.
        profiles: [cpu, eighth, project]
        budget: 500
