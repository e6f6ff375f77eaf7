"""Operators on NHWC images.

convolving, layers            convolution, which is a GEMM whose A is gathered from the image
pooling, resizing             with depthwise convolution, they run on the shader of `windows`
normalizing, local_response   normalizations, which are `graphs` of other operators
geometry                      the options of windows, and the sizes that follow from them
"""
