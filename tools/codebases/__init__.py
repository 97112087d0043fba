"""Run public Theano code bases through `seqlm.compat`, and under the real Theano."""
