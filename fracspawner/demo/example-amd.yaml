# The settings of `fracspawner demo --amd`. Edit them and start the demo again, or delete this file
# for new dates. Add a pool with no `vendor` to have NVIDIA's cards beside AMD's.
pools:
  amd: {vendor: amd}
prices: {vram_gib_hour: 0.1, priority_factor: 1.5}

profiles:
  cpu:
    name: CPU only
    description: Read, write and run code that needs no GPU.
  small:
    name: Small slice
    description: Enough for the tour and most exercises.
    pool: amd
    vram: 2GiB
    compute: 25
  half:
    name: Half a card
    description: For training larger models.
    pool: amd
    vram: 1/2
  custom:
    name: Your own size
    description: Choose VRAM and compute apart.
    pool: amd
    vram: {min: 1GiB, max: 8GiB, default: 2GiB}
    compute: {min: 10, max: 50, default: 25}

autostop: {idle: 30m, notice: 5m, max_runtime: 8h}

courses:
  dl101:
    name: Deep Learning 101
    department: Computer Science
    instructors: [instructor]
    students: [student1, student2, student3, student4]
    budget: 500
    quota: {weekly: 1.2, from: $first_day, to: $last_day}
