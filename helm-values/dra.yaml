# yaml-language-server: $schema=values.schema.json
#
# NVIDIA's DRA driver, on Kubernetes 1.34 or later: GKE Standard, EKS with Bottlerocket, or any other.
# A holder and its slices share one resource claim, made from dra-claim-template.yaml. The driver
# must be set to hand out GPUs, and its nodes must run no device plugin. For AMD's driver,
# which has not run on a card, see example-amd.yaml.
#
# Tested: run on Kubernetes 1.34, with a stand-in driver and simulated cards. Never run under
# NVIDIA's driver.

prePuller:
  extraTolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

custom:
  fracspawner:
    kubernetes:
      card_access: dra
      claim_template: fracspawner-card
