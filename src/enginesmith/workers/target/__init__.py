"""The worker that runs where the GPU is. It keeps to Python 3.6 and needs only tensorrt, numpy and the CUDA driver.

It travels with the contract under other package names, so its imports are relative.
"""
