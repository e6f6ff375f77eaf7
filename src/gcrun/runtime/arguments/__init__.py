"""From a launch's arguments to bindings.

marshallers   one for each block: it takes a tensor, raw memory, or values that it packs
host_memory   which of the caller's arrays can be written back, and which share memory
binding       uploading, running and reading back
repeats       the short way for buffers that were bound before
"""
