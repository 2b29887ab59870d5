# yaml-language-server: $schema=values.schema.json
#
# k3s on your own machines, with NVIDIA's driver and container toolkit on the hosts, and NVIDIA's
# device plugin running under the RuntimeClass `nvidia`, which k3s makes.
#
# Tested: checked against the chart's schema, and the pods that it leads to are accepted by a real
# API server. Never run on k3s.

hub:
  db:
    pvc:
      storageClassName: local-path

# A local-path home is tied to one node, and its owner can then use that node's cards alone. With
# several GPU nodes, choose a storage class that all of them can mount.
singleuser:
  storage:
    dynamic:
      storageClass: local-path

prePuller:
  extraTolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

custom:
  fracspawner:
    kubernetes:
      card_access: runtime-class
      runtime_class: nvidia
