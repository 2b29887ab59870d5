# What a holder asks of the cluster under dra.yaml: one whole card. It is no file of values.
# Apply it in the hub's namespace:
#
#   kubectl apply -f dra-claim-template.yaml
#
# With cards of several models, give each pool a node selector, or a copy of this under another
# name that picks its model, and put that name in the pool's `kubernetes.claim_template`.

apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: fracspawner-card
spec:
  spec:
    devices:
      requests:
        - name: card
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 1
            # selectors:
            #   - cel:
            #       expression: device.attributes["gpu.nvidia.com"].productName == "Tesla T4"
