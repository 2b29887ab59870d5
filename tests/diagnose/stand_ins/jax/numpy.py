from device_memory import block

zeros = ones = block
