"""The torch and JAX targets. Kernels give each row its derivatives, and the library's autodiff does the chain rule."""
