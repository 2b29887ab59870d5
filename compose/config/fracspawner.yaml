# docs/settings.md lists every key.
profiles:
  cpu: {name: CPU only, cpu: 1, ram: 2GiB}
  on-demand: {name: An eighth on demand, vram: 1/8, on_demand: true, cpu: 2, ram: 4GiB}
  quarter: {name: A quarter of a card, vram: 1/4, cpu: 2, ram: 8GiB}
  half: {name: Half a card, vram: 1/2, cpu: 4, ram: 16GiB}
autostop: {idle: 30m, notice: 5m, max_runtime: 8h}
