import sys

from fracspawner.diagnose.nvml import Nvml

print(Nvml().card(sys.argv[2]).memory().total // 2**20)
