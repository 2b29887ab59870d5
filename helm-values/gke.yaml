# yaml-language-server: $schema=values.schema.json
#
# Google Kubernetes Engine with Google's own device plugin, where a pod gets a card only by
# requesting one. Each server therefore requests a time-shared replica, with our VRAM ceiling on
# top. With NVIDIA's GPU Operator on GKE, use gpu-operator.yaml instead, and with its DRA driver,
# dra.yaml. This goes with example-gke.yaml: the other examples' pools have holders, which cannot
# work here.
#
# This pool is a node pool of up to two T4s, made with:
#   --accelerator type=nvidia-tesla-t4,count=1,gpu-sharing-strategy=time-sharing,max-shared-clients-per-gpu=8
#
# Tested: checked against the chart's schema. A pool of this kind has run on a real kubelet with
# simulated replicas. Never run on GKE.

prePuller:
  extraTolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

custom:
  fracspawner:
    pools:
      t4-shared:
        model: Tesla T4
        places: 16
        vram: 1800MiB # What one place may have: an eighth of the card, less a margin.
        kubernetes:
          resource: nvidia.com/gpu
          node_selector:
            cloud.google.com/gke-accelerator: nvidia-tesla-t4
            cloud.google.com/gke-gpu-sharing-strategy: time-sharing
            cloud.google.com/gke-max-shared-clients-per-gpu: "8"
    profiles:
      shared:
        name: An eighth of a T4
        pool: t4-shared
        vram: 1800MiB
