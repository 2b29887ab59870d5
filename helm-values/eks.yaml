# yaml-language-server: $schema=values.schema.json
#
# Amazon EKS, with Amazon Linux's NVIDIA image and NVIDIA's device plugin. Select a node group with
# `node_selector: {eks.amazonaws.com/nodegroup: NAME}`. An EBS home stays in its zone, so keep CPU
# and GPU node groups in one zone, or put homes on EFS.
#
# Bottlerocket, and so Auto Mode, ignores the variable that names a slice's card. Use dra.yaml
# there, or a pool with `places` as in gke.yaml.
#
# Tested: checked against the chart's schema, and the pods that it leads to are accepted by a real
# API server. Never run on EKS.

prePuller:
  extraTolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

custom:
  fracspawner:
    kubernetes:
      card_access: default-runtime
