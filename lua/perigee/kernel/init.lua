-- The user's own kernels.

return {}
