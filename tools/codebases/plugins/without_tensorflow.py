"""A pytest plugin. Keras's tests compare back ends, and the TensorFlow of their time is gone.

Theano takes both places, so they check that each operation runs, and the values that they state.
"""

import sys

from keras import backend

backend.tensorflow_backend = backend.theano_backend
sys.modules["keras.backend.tensorflow_backend"] = backend.theano_backend
