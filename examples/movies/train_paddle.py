"""From three raw files to a model of who likes which film: python train_paddle.py [SPEC]"""

import sys
from pathlib import Path

import paddle

import tensorfmt
from tensorfmt.loaders.paddle import Batches

FIELDS = ["group", "genres", "liked"]


class Taste(paddle.nn.Layer):
    """Scores a film by how its genres suit the viewer's group."""

    def __init__(self, groups, genres):
        super().__init__()
        self.groups = paddle.nn.Embedding(groups, 8)
        self.genres = paddle.nn.Embedding(genres, 8, padding_idx=0)

    def forward(self, batch):
        group, genres = (paddle.to_tensor(batch[name], "int64") for name in ("group", "genres"))
        return (self.groups(group) * self.genres(genres).sum(axis=1)).sum(axis=1)


def main(spec):
    built = tensorfmt.build(spec)
    train, test = (
        tensorfmt.open_dataset(built.output, split, fields=FIELDS) for split in ("train", "test")
    )

    paddle.seed(0)
    model = Taste(len(train.vocabulary("group")), len(train.vocabulary("genres")))
    optimizer = paddle.optimizer.Adam(0.05, parameters=model.parameters())
    for epoch in range(10):
        for batch in Batches(train, 128, seed=1, epoch=epoch):
            liked = paddle.to_tensor(batch["liked"], "float32")
            paddle.nn.functional.binary_cross_entropy_with_logits(model(batch), liked).backward()
            optimizer.step()
            optimizer.clear_grad()

    later = test[:]
    print(f"accuracy on later ratings {((model(later).numpy() > 0) == later['liked']).mean():.3f}")

    # A server gives the raw columns. The dataset holds the lookups and the expressions.
    encode = tensorfmt.open_transforms(built.output, ["group", "genres"])
    chance = paddle.nn.functional.sigmoid(model(encode([{"user": 1, "movie": 2}])))
    print(f"user 1 likes film 2 with probability {chance.item():.2f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("dataset.toml"))
