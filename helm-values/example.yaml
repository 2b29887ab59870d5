# yaml-language-server: $schema=values.schema.json
#
# One course on up to four T4s, under NVIDIA's GPU Operator.
# Copy it to my-values.yaml, put in your image's name, replace each CHANGE_ME, and give it after
# base.yaml and gpu-operator.yaml.
#
# It expects nodes with 8 cores and 32 GiB for each T4, which the Operator has labelled, and a
# default storage class. If other nodes can run CPU servers, taint these nvidia.com/gpu=present:NoSchedule.
#
# Tested: checked against the chart's schema and by `fracspawner validate --strict`. Never run
# under the Operator.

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
      t4:
        model: Tesla T4
        vram: 15GiB
        max_cards: 4
        warm_cards: 0 # With 1, nobody waits for a node to boot, and one card always costs money.
        release_after: 10m
        # What a node has left for slices, divided by its cards.
        cpu: 7
        ram: 26GiB
        volumes: 15
        kubernetes:
          node_selector:
            nvidia.com/gpu.product: Tesla-T4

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
        pool: t4
        vram: 1/8
        cpu: 0.8
        ram: 3GiB
      eighth-on-demand: # docs/on-demand.md says how many fit, and how to turn on parking.
        name: An eighth of a T4, on demand
        pool: t4
        vram: 1/8
        on_demand: true
        ram: 2GiB
        autostop: {gpu_idle: 5m}
      half:
        name: Half a T4
        pool: t4
        vram: 1/2
        cpu: 3
        ram: 12GiB

    autostop:
      idle: 30m
      max_runtime: 8h

    service:
      # Lets a lab start servers for students who have never logged in. It gives the service the
      # scope admin:users, which is close to superuser.
      create_users: false

    courses:
      dl101:
        name: Deep Learning
        department: Computer Science
        time_zone: Europe/Berlin
        instructors: [CHANGE_ME_instructor]
        students: [CHANGE_ME_student] # Or hub groups, or a class list that the instructor uploads.
        profiles: [cpu, eighth, eighth-on-demand, half]
        budget: 500
        # Each student's share of that. Outside these dates, they could start no slice.
        # quota:
        #   - {weekly: 1.5, from: 2027-09-06, to: 2027-12-19}
