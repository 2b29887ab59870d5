# yaml-language-server: $schema=values.schema.json
#
# One course on up to two time-shared T4s, on Google Kubernetes Engine.
# Copy it to my-values.yaml, put in your image's name, replace each CHANGE_ME, and give it after
# base.yaml and gke.yaml.
#
# It expects this node pool, in a Standard cluster with a pool for CPU servers:
#   gcloud container node-pools create t4 --cluster CLUSTER --machine-type n1-standard-8 \
#     --enable-autoscaling --num-nodes 1 --min-nodes 0 --max-nodes 2 \
#     --accelerator type=nvidia-tesla-t4,count=1,gpu-driver-version=default,gpu-sharing-strategy=time-sharing,max-shared-clients-per-gpu=8
#
# Tested: checked against the chart's schema and by `fracspawner validate --strict`. Never run
# on GKE.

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
    # gke.yaml has the pool t4-shared, and its profile `shared`.
    prices:
      vram_gib_hour: 0.1

    # Helm sorts keys, so the spawn page shows these in alphabetical order.
    profiles:
      cpu:
        name: CPU only
        cpu: 1
        ram: 2GiB
      shared:
        cpu: 0.8
        ram: 2500MiB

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
        profiles: [cpu, shared]
        budget: 500
        # Each student's share of that. Outside these dates, they could start no slice.
        # quota:
        #   - {weekly: 1.5, from: 2027-09-06, to: 2027-12-19}
