"""All that patches or extends Aesara. Internal, and importing it does not load Aesara."""
