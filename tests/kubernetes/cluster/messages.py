"""The little of protobuf that the kubelet's plugins need, so that no compiler is."""


def field(number, value):
    data = value.encode() if isinstance(value, str) else value
    assert len(data) < 2**14, "the length must fit in two bytes"
    low, high = len(data) & 127, len(data) >> 7
    return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + data


def fields(message):
    """Each field's number and bytes, in a message of short strings and messages alone."""
    while message:
        key, length, message = message[0], message[1], message[2:]
        assert key & 7 == 2 and length < 128, "expected a short string or message"
        yield key >> 3, message[:length]
        message = message[length:]
