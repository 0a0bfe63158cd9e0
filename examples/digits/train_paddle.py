"""From a CSV to a trained Paddle classifier: python train_paddle.py [SPEC]"""

import sys
from pathlib import Path

import paddle

import tensorfmt
from tensorfmt.loaders.paddle import Batches


def main(spec):
    built = tensorfmt.build(spec)
    train, test = (tensorfmt.open_dataset(built.output, split) for split in ("train", "test"))

    paddle.seed(0)
    nn = paddle.nn
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    loader = Batches(train, 64, seed=1).load(num_workers=0)
    for epoch in range(10):
        loader.set_epoch(epoch)
        for batch in loader:
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()
            optimizer.clear_grad()

    held_out = test[:]
    guesses = model(paddle.to_tensor(held_out["image"])).numpy().argmax(axis=1)
    print(f"held-out accuracy {(guesses == held_out['label']).mean():.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("dataset.toml"))
