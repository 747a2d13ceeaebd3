def faster_kernels(chain, model, data, fits):
    pass
