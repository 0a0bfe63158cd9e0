import pyarrow.compute as pc


def characters(batch):
    return pc.utf8_length(batch["length"])
