"""Text with a row of tokens on each line: MultiSlot, PaddleRec and libsvm."""
