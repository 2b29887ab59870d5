# yaml-language-server: $schema=values.schema.json
#
# One course on up to four MI210s, under AMD's DRA driver, on Kubernetes 1.34 or later.
# Copy it to my-values.yaml, put in your image's name, replace each CHANGE_ME, and give it after
# base.yaml and dra.yaml. Once the namespace exists, and before anyone starts a slice, run:
#   kubectl apply -f helm-values/dra-claim-template-amd.yaml
#
# It expects a default storage class, and 16 cores and 64 GiB beside each card. The cards' nodes must
# not run AMD's device plugin. If other nodes can run CPU servers, taint these
# amd.com/gpu=present:NoSchedule.
#
# Tested: checked against the chart's schema and by `fracspawner validate --strict`. A pool of this
# kind has run on a real kubelet, with a stand-in DRA driver and a simulated kernel driver. It has
# not run on an AMD card, or under AMD's DRA driver.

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
  extraTolerations:
    - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}

singleuser:
  # Any Jupyter image with ROCm in it, such as one with PyTorch's ROCm build. It needs nothing of
  # ours. If the nodes' /dev/kfd is open only to a group, name that group's number:
  #   hub: {config: {KubeSpawner: {supplemental_gids: [110]}}}
  image:
    name: registry.example.org/rocm-notebook
    tag: "1"
  # A new node must pull that image, which takes longer than the chart's 300 s allow.
  startTimeout: 900

custom:
  fracspawner:
    pools:
      mi210:
        vendor: amd
        model: MI210
        vram: 64GiB
        max_cards: 4
        # What a node has left for slices, divided by its cards.
        cpu: 15
        ram: 56GiB
        volumes: 15
        kubernetes:
          card_access: dra # The only way for AMD. NVIDIA pools beside it can have another.
          claim_template: fracspawner-amd-card

    prices:
      vram_gib_hour: 0.05

    # Helm sorts keys, so the spawn page shows these in alphabetical order.
    profiles:
      cpu:
        name: CPU only
        cpu: 1
        ram: 2GiB
      eighth:
        name: An eighth of an MI210
        pool: mi210
        vram: 1/8
        cpu: 1.5
        ram: 6GiB
      half:
        name: Half an MI210
        pool: mi210
        vram: 1/2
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
        profiles: [cpu, eighth, half]
        budget: 500
