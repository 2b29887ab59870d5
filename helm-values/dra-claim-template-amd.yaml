# What the holder of an AMD pool asks of the cluster: one whole card. It is no file of values.
# Apply it in the hub's namespace, and put its name in the pool's `kubernetes.claim_template`:
#
#   kubectl apply -f dra-claim-template-amd.yaml
#
# It has not run on an AMD card, or under AMD's DRA driver.

apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: fracspawner-amd-card
spec:
  spec:
    devices:
      requests:
        - name: card
          exactly:
            deviceClassName: gpu.amd.com
            count: 1
            selectors:
              # The class also has partitions, which suit a pool with `places`.
              - cel:
                  expression: device.attributes["gpu.amd.com"].type == "amdgpu"
