# yaml-language-server: $schema=values.schema.json
#
# One course on Inferentia2 cores, on Amazon EKS. Any other device that a plugin offers as a
# resource is set up in the same way; four more are given in comments.
# Copy it to my-values.yaml, put in your images' names, replace each CHANGE_ME, and give it after
# base.yaml and eks.yaml.
#
# It expects a managed node group named inf2, of up to four inf2.xlarge with two cores each and the
# taint aws.amazon.com/neuron=true:NoSchedule, in the zone of the CPU nodes. It also needs Neuron's
# device plugin, and the EBS driver with a default storage class.
#
# Tested: checked against the chart's schema and by `fracspawner validate --strict`. A pool of this
# kind has run on a real kubelet, with a stand-in device plugin. It has not run on any of these
# devices, AMD's cards included.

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
    - {key: aws.amazon.com/neuron, operator: Exists, effect: NoSchedule}

singleuser:
  # A stock image, for the profile with no device. It needs nothing of ours.
  image:
    name: quay.io/jupyter/scipy-notebook
    tag: python-3.12
  # A new node must pull that image, which takes longer than the chart's 300 s allow.
  startTimeout: 900

custom:
  fracspawner:
    # With `places` and no `vram`, each server requests `count` of the resource for itself.
    pools:
      inf2:
        model: Inferentia2 core # What screens call one of them.
        places: 8
        kubernetes:
          resource: aws.amazon.com/neuroncore
          count: 1
          node_selector:
            eks.amazonaws.com/nodegroup: inf2
          # A taint with the resource's own name is accepted without being listed.
          tolerations:
            - {key: aws.amazon.com/neuron, operator: Exists, effect: NoSchedule}
      # gaudi:
      #   model: Gaudi 2
      #   places: 8
      #   kubernetes: {resource: habana.ai/gaudi}
      # ascend:
      #   model: Ascend 910
      #   places: 8
      #   kubernetes: {resource: huawei.com/Ascend910}
      # mi300-part:
      #   vendor: amd
      #   model: MI300X partition
      #   places: 8
      #   kubernetes: {resource: amd.com/cpx_nps4}
      # tpu:
      #   model: TPU v5e chip
      #   places: 2
      #   kubernetes:
      #     resource: google.com/tpu
      #     count: 4 # All of a node's chips.
      #     node_selector:
      #       cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
      #       cloud.google.com/gke-tpu-topology: 2x2

    # Helm sorts keys, so the spawn page shows these in alphabetical order.
    profiles:
      cpu:
        name: CPU only
        cpu: 1
        ram: 2GiB
      neuron:
        name: An Inferentia2 core
        pool: inf2
        price: 0.4 # Required, since there is no VRAM to price it by.
        image: registry.example.org/neuron-notebook:1 # A Jupyter image with the Neuron SDK.
        cpu: 1.5
        ram: 6GiB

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
        profiles: [cpu, neuron]
        budget: 500
