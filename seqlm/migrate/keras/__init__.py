"""Whole networks of Keras, from 0.3 to 3.

`configs` parses a file's architecture, `weights` gives each layer its arrays, and `reading` calls
each layer's rule, which settles all that depends on the release or the back end. The result is a
`graph` of a few plain operations, from which `model` builds a network and `language_model` a model.
"""
