from fracspawner.gpu.nvml import Nvml

for card in Nvml().cards():
    print(f"{card.uuid()}, {card.memory().total // 2**20}")
