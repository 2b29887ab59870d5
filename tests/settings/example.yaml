pools:
  t4: {model: Tesla T4, vram: 15GiB, max_cards: 2}
prices: {vram_gib_hour: 0.1, priority_factor: 1.5}
profiles:
  cpu: {name: "CPU only 💻"}
  eighth: {pool: t4, vram: 1/8}
  small:
    pool: t4
    vram: 2GiB
    compute: 25
    price: 0.12
  custom: {vram: {min: 1GiB, max: 8GiB, default: 2GiB}, cpu: 500m, ram: 4 GB}
admission: {slices_per_card: 8, reserve: 512MiB, min_runtime: 5m}
autostop:
  idle: 1h30m
  max_runtime: never
funds:
  science: {amount: 2000}
courses:
  dl101:
    department: Computer Science
    instructors: [instructor]
    students:
      - student1
      - 00412
    profiles: [cpu, small]
    budget: 500
    fund: science
    time_zone: Europe/Berlin
    quota:
      - {amount: 1.2, until: 2027-09-15, reset: true}
      - {weekly: 2, from: 2027-09-16, to: 2027-09-25}
service: {port: 10102, state_dir: state}
