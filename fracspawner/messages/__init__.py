"""What crosses HTTP between the parts, one module for each conversation with the service.

Credits are decimal numbers and times are ISO 8601. Fields are only ever added, and between our own
parts unknown ones are ignored, because servers and agents outlive an upgrade of the hub. Anything
refused is answered with a `Refusal`.
"""
