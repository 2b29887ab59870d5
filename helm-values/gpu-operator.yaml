# yaml-language-server: $schema=values.schema.json
#
# NVIDIA's GPU Operator, 25.10 or later, in its default CDI mode.
#
# Tested: checked against the chart's schema, and the pods that it leads to are accepted by a real
# API server. Never run under the Operator.

prePuller:
  extraTolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

custom:
  fracspawner:
    kubernetes:
      # With the Operator's NRI plugin, `nri`. Before 25.10, or with CDI off, `default-runtime`.
      card_access: cdi
      runtime_class: nvidia
