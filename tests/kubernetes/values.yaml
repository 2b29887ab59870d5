# Goes over helm-values/base.yaml on the test cluster. Of the chart's defaults, it turns off only
# what the cluster has nothing for: a load balancer, homes on demand, and the install hook's image.
hub:
  image: {name: localhost/fracspawner, tag: test, pullPolicy: Never}
  nodeSelector: &zone-a {topology.kubernetes.io/zone: a}
  db:
    pvc: {storageClassName: by-hand}
  services:
    tests: {apiToken: only-for-the-test-cluster}
  loadRoles:
    tests:
      services: [tests]
      scopes: [admin:users, admin:servers, access:servers, access:services, tokens]
  config:
    Authenticator:
      admin_users: [admin]
    Spawner:
      poll_interval: 5
      http_timeout: 120
  extraConfig:
    hook: |
      def add_side_container(spawner, pod):
          if spawner.user_options.get("kube_profile") in ("customised", "beside"):
              idle = ["sh", "-c", "trap exit TERM; sleep infinity & wait"]
              side = {"name": "side", "image": spawner.image, "command": idle}
              pod.spec.containers.append(side)
          return pod

      c.KubeSpawner.modify_pod_hook = add_side_container

proxy:
  service: {type: ClusterIP}
  chp:
    image: {name: localhost/proxy, tag: test, pullPolicy: Never}
    nodeSelector: *zone-a

scheduling:
  userScheduler:
    image: {name: localhost/user-scheduler, tag: test, pullPolicy: Never}
    nodeSelector: *zone-a
prePuller:
  hook: {enabled: false}
  pause:
    image: {name: localhost/pause, tag: test, pullPolicy: Never}

singleuser:
  image: {name: localhost/notebook, tag: test, pullPolicy: Never}
  cmd: jupyterhub-singleuser
  uid: 1000
  startTimeout: 300
  networkTools:
    image: {name: localhost/network-tools, tag: test, pullPolicy: Never}
  storage: {type: none}
  memory: {guarantee: 64M}
  extraNodeAffinity:
    preferred:
      - weight: 100
        preference:
          matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]
  profileList:
    - {display_name: JupyterLab, slug: jupyterlab, default: true}
    # A web server that starts at once, for tests that need a pod and no JupyterLab.
    - display_name: Plain
      slug: plain
      kubespawner_override: &plain
        cmd:
          - python3
          - -c
          - >-
            import http.server as h, os, signal; signal.signal(15, lambda *_: os._exit(0));
            h.ThreadingHTTPServer(("", 8888), h.SimpleHTTPRequestHandler).serve_forever()
    - {display_name: Plain with a side container, slug: beside, kubespawner_override: *plain}
    - display_name: Another user ID, a volume and a side container
      slug: customised
      kubespawner_override:
        uid: 54321
        volumes: {scratch: {name: scratch, persistentVolumeClaim: {claimName: scratch}}}
        volume_mounts: {scratch: {name: scratch, mountPath: /scratch}}
    - display_name: A home in zone b
      slug: zone-b
      kubespawner_override:
        <<: *plain
        volumes: {home: {name: home, persistentVolumeClaim: {claimName: home-in-b}}}
        volume_mounts: {home: {name: home, mountPath: /home/jovyan}}

custom:
  fracspawner:
    pools:
      t4:
        model: Tesla T4
        vram: 15GiB
        max_cards: 3
        release_after: 5s
        kubernetes:
          node_selector: {nvidia.com/gpu.product: Tesla-T4}
      replicas:
        vram: 4GiB
        places: 2
        kubernetes: {resource: nvidia.com/gpu.shared}
      claimed:
        vram: 15GiB
        max_cards: 1
        release_after: 5s
        kubernetes: {card_access: dra, wait_for_node: 10s}
      absent:
        vram: 40GiB
        max_cards: 1
        kubernetes:
          node_selector: {nvidia.com/gpu.product: A100}
          wait_for_node: 5s
      # Nor has any node these. Each test has its own, since a pool that failed is left for a while.
      empty-for-start: &empty
        vram: 15GiB
        max_cards: 2
        kubernetes:
          node_selector: {topology.kubernetes.io/zone: c}
          wait_for_node: 2s
      empty-for-lab: *empty
      mi210:
        vendor: amd
        vram: 16GiB
        max_cards: 1
        release_after: 5s
        kubernetes: {card_access: dra, claim_template: fracspawner-amd-card}
      empty-npu:
        model: Neuron core
        places: 1
        kubernetes: {resource: aws.amazon.com/neurondevice, count: 2, wait_for_node: 2s}
      npu:
        model: Neuron core
        places: 1
        kubernetes: {resource: aws.amazon.com/neuroncore, count: 2}
    profiles:
      cpu: {name: CPU only}
      eighth: {pool: t4, vram: 1/8}
      half: {pool: t4, vram: 2GiB, compute: 50}
      quarter: {pool: t4, vram: 2GiB, compute: 25}
      demand: {pool: t4, vram: 2GiB, compute: 25, ram: 256MiB, on_demand: true}
      replica: {pool: replicas, vram: 3GiB, compute: 100}
      claimed: {pool: claimed, vram: 2GiB, compute: 50}
      absent: {pool: absent, vram: 1/2}
      spilling: {pool: [empty-for-lab, t4], vram: 2GiB}
      pair: {pool: [empty-for-start, t4], dedicated: true, cards: 2}
      amd: {pool: mi210, vram: 2GiB, compute: 25}
      npu: {pool: [empty-npu, npu], price: 2}
    dataset_locations:
      shared: {claim: datasets}
    courses:
      dl101: {everyone: true, instructors: [instructor], budget: 1000}
    autostop: {grace: 20s}
    parking: {enabled: true, after: 2s}
    service: {reconcile_every: 5s, create_users: true}
    kubernetes:
      node_lost_after: 5s
      relocate_after: 3s
      orphan_after: 10m
      shm: 512MiB
