# The demo's settings. Edit them and start the demo again, or delete this file for new dates.
# With no `pools`, the machine's own cards are used.
prices: {vram_gib_hour: 0.1, priority_factor: 1.5}

profiles:
  cpu:
    name: CPU only
    description: Read, write and run code that needs no GPU.
  on-demand:
    name: GPU on demand
    description: A small slice that you hold, and pay for, only while your code uses it.
    vram: 2GiB
    compute: 25
    on_demand: true
  small:
    name: Small slice
    description: Enough for the tour and most exercises.
    vram: 2GiB
    compute: 25
  half:
    name: Half a card
    description: For training larger models.
    vram: 1/2
  custom:
    name: Your own size
    description: Choose VRAM and compute apart.
    vram: {min: 1GiB, max: 8GiB, default: 2GiB}
    compute: {min: 10, max: 50, default: 25}

autostop: {idle: 30m, notice: 5m, max_runtime: 8h}
parking: {enabled: true, after: 30s}

courses:
  dl101:
    name: Deep Learning 101
    department: Computer Science
    instructors: [instructor]
    students: [student1, student2, student3, student4]
    budget: 500
    quota: {weekly: 1.2, from: $first_day, to: $last_day}
