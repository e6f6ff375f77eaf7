"""Operators on NHWC images.

convolving, layers   convolution, which is a GEMM whose A is gathered from the image
pooling, resizing    with depthwise convolution, they run on the one shader that `windows` plans
normalizing          batch normalization, which is elementwise work
geometry             their options, and the sizes that follow from them
"""
