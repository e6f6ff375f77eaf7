"""From a launch's arguments to bindings.

marshallers   one for each slot: it takes a tensor, raw memory, or values that it packs
images        the same for images, texel buffers and samplers
references    addresses for the tensors and arrays that are given for buffer references
host_memory   which of the caller's arrays can be written back, and which share memory
preparation   uploads, and copies of views that cannot be bound where they lie
binding       running, and reading back
repeats       the short way for buffers that were bound before
"""
