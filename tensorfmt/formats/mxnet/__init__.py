"""MXNet's ``.rec`` files. Their ``.idx`` is in ``formats.mxnet_index``."""
