"""`scipy.ndimage`: the linear filters and resamplings."""

from scipy import ndimage

from .linear_maps import linear_in

linear_in("input weights", ndimage, "convolve")
linear_in("input", ndimage, "correlate convolve1d correlate1d laplace gaussian_laplace map_coordinates")
linear_in("input", ndimage, "gaussian_filter gaussian_filter1d uniform_filter uniform_filter1d shift zoom")
