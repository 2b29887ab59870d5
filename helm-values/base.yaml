# yaml-language-server: $schema=values.schema.json
#
# Wires fracspawner into Zero to JupyterHub. Give it first, then an overlay, then your own values:
#
#   helm upgrade --install jupyterhub jupyterhub/jupyterhub --version 4.4.0 --timeout 30m \
#     -f base.yaml -f gpu-operator.yaml -f my-values.yaml
#
# Tested: installed with chart 4.4.0 on Kubernetes 1.34, with simulated cards and enforced network
# policies.
#
# Helm replaces lists. If your values set one of the lists below, repeat our entries in it;
# `fracspawner validate` says when one is missing.

hub:
  image:
    # Built from the Dockerfile. Holders and init containers use it too.
    name: registry.example.org/fracspawner
    tag: "0.1.0"
  # With the chart's 64, part of a large class that starts at once is told to try again.
  concurrentSpawnLimit: 300
  # With the chart's 5, one lab whose image cannot be pulled would make the hub exit.
  consecutiveFailureLimit: 0
  db:
    # The hub's volume also holds our database and our key, in fracspawner-state/.
    type: sqlite-pvc
  extraConfig:
    # The chart runs these in the order of their keys, and ours must be the last.
    zz-fracspawner: |
      import fracspawner
      from z2jh import get_config

      fracspawner.configure(c, get_config("custom.fracspawner"))
  extraEnv:
    FRACSPAWNER_POD_IP:
      valueFrom:
        fieldRef:
          fieldPath: status.podIP
    FRACSPAWNER_POD_NAME:
      valueFrom:
        fieldRef:
          fieldPath: metadata.name
  service:
    extraPorts:
      - name: fracspawner
        port: 10102
        targetPort: 10102
  networkPolicy:
    ingress:
      # The proxy, users' pods and holders, to the service.
      - ports:
          - port: 10102
        from:
          - podSelector:
              matchLabels:
                hub.jupyter.org/network-access-hub: "true"

proxy:
  chp:
    networkPolicy:
      egress:
        - &to-the-service
          ports:
            - port: 10102
          to:
            - podSelector:
                matchLabels:
                  component: hub

singleuser:
  networkPolicy:
    egress:
      - *to-the-service
      # A slice, to the agent of its card.
      - ports:
          - port: 10103
        to:
          - podSelector:
              matchLabels:
                app.kubernetes.io/component: fracspawner-holder

# The stock culler cannot see GPU work, and would stop silent training. `autostop` replaces it.
cull:
  enabled: false

custom:
  fracspawner: {}
