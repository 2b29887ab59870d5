# yaml-language-server: $schema=values.schema.json
#
# One course on up to four T4s. Copy it as the start of your own values.
#
# Tested: checked against the chart's schema and by `fracspawner validate`.

hub:
  image: &ours
    name: registry.example.org/fracspawner
    tag: "0.1.0"

# Every server's start needs our image on its node.
prePuller:
  extraImages:
    fracspawner: *ours

singleuser:
  # A stock image. It needs nothing of ours.
  image:
    name: quay.io/jupyter/pytorch-notebook
    tag: cuda12-python-3.12

custom:
  fracspawner:
    pools:
      t4:
        model: Tesla T4
        vram: 15GiB
        max_cards: 4
        warm_cards: 0 # With 1, nobody waits for a node to boot, and one card always costs money.
        release_after: 10m
        # What a node has left for slices, divided by its cards.
        cpu: 7
        ram: 26GiB
        volumes: 15
        kubernetes:
          node_selector:
            nvidia.com/gpu.product: Tesla-T4

    prices:
      vram_gib_hour: 0.1

    # Helm sorts keys, so the spawn page shows these in alphabetical order.
    profiles:
      cpu:
        name: CPU only
        cpu: 1
        ram: 2GiB
      eighth:
        name: An eighth of a T4
        pool: t4
        vram: 1/8
        cpu: 0.8
        ram: 3GiB
      half:
        name: Half a T4
        pool: t4
        vram: 1/2
        cpu: 3
        ram: 12GiB

    autostop:
      idle: 30m
      max_runtime: 8h

    service:
      # Lets a lab start servers for students who have never logged in. It gives the service the
      # scope admin:users, which is close to superuser.
      create_users: false

    courses:
      dl101:
        name: Deep Learning
        department: Computer Science
        time_zone: Europe/Berlin
        instructors: [instructor]
        students: [student1, student2] # Or hub groups, or a class list that the instructor uploads.
        profiles: [cpu, eighth, half]
        budget: 500
        quota:
          - {weekly: 1.5, from: 2027-09-06, to: 2027-12-19}
