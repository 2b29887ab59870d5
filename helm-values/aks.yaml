# yaml-language-server: $schema=values.schema.json
#
# Azure Kubernetes Service, with the driver that AKS installs and NVIDIA's device plugin. Select a
# node pool with `node_selector: {kubernetes.azure.com/agentpool: NAME}`.
#
# Tested: checked against the chart's schema, and the pods that it leads to are accepted by a real
# API server. Never run on AKS.

prePuller:
  extraTolerations:
    # The taint that Azure's guide puts on GPU node pools.
    - &gpu-nodes {key: sku, operator: Equal, value: gpu, effect: NoSchedule}

custom:
  fracspawner:
    kubernetes:
      # NVIDIA's runtime is the default there, and has no RuntimeClass.
      card_access: default-runtime
      tolerations:
        - *gpu-nodes
