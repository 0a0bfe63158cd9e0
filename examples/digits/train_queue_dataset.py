"""Trains from MultiSlot text with Paddle's QueueDataset: python train_queue_dataset.py [SPEC]"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import tensorfmt

# `train_from_dataset` needs Paddle's older executor, which must be chosen before the import.
os.environ["FLAGS_enable_pir_api"] = "0"  # noqa: SIM112

import paddle
from paddle.base.proto import trainer_desc_pb2

# Paddle says `from proto import trainer_desc_pb2`, and means a folder of its own. Google's cloud
# libraries, which the `gcs` extra installs, bring a package of that name, which is found first.
with suppress(ImportError):
    import proto

    proto.trainer_desc_pb2 = trainer_desc_pb2


def main(spec):
    built = tensorfmt.build(spec)
    train, test = (tensorfmt.open_dataset(built.output, split) for split in ("train", "test"))

    paddle.enable_static()
    paddle.seed(0)
    image = paddle.static.data("image", [-1, 64], "float32")
    label = paddle.static.data("label", [-1, 1], "int64")
    scores = paddle.static.nn.fc(paddle.static.nn.fc(image, 128, activation="relu"), 10)
    predictor = paddle.static.default_main_program().clone(for_test=True)
    paddle.optimizer.Adam(0.01).minimize(paddle.nn.functional.cross_entropy(scores, label))

    # `use_var` lists the slots in the fields' order. The files must be on a local disk.
    queue = paddle.distributed.QueueDataset()
    queue.init(batch_size=64, thread_num=1, pipe_command="cat", use_var=[image, label])
    queue.set_filelist(train.batch_files)

    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    for _ in range(10):
        executor.train_from_dataset(paddle.static.default_main_program(), queue)

    held_out = test[:]
    (guesses,) = executor.run(predictor, {"image": held_out["image"]}, [scores])
    print(f"held-out accuracy {(guesses.argmax(axis=1) == held_out['label']).mean():.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("multislot.toml"))
