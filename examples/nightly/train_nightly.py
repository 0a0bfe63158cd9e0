"""Four nights. Each builds its window, and trains on from the model of the night before."""

from pathlib import Path

import paddle

import tensorfmt
from tensorfmt.loaders.paddle import Batches

HERE = Path(__file__).parent


class ClickModel(paddle.nn.Layer):
    def __init__(self, schema):
        super().__init__()
        # With `carry`, `dim` stays the same from night to night, so the saved tables always fit.
        users, items = (int(schema.field(name).metadata[b"dim"]) for name in ("user", "item"))
        zeros = paddle.nn.initializer.Constant(0)
        self.users = paddle.nn.Embedding(users, 1, weight_attr=zeros)
        self.items = paddle.nn.Embedding(items, 1, weight_attr=zeros)

    def forward(self, batch):
        return (self.users(batch["user"]) + self.items(batch["item"])).squeeze(-1)


def accuracy(model, data):
    samples = data[:]
    scores = model({name: paddle.to_tensor(samples[name]) for name in ("user", "item")})
    return ((scores.numpy() > 0) == samples["click"]).mean()


def night(date, saved):
    built = tensorfmt.build(HERE / "dataset.toml", variables={"date": date})
    version = f"{built.output}/{built.version}"
    train, test = (tensorfmt.open_dataset(version, split) for split in ("train", "test"))
    model = ClickModel(train.schema)
    if saved.exists():
        model.set_state_dict(paddle.load(str(saved)))
    before = accuracy(model, test)
    optimizer = paddle.optimizer.Adam(0.03, parameters=model.parameters())
    for batch in Batches(train, 256, seed=1).load(0):
        clicks = batch["click"].astype("float32")
        paddle.nn.functional.binary_cross_entropy_with_logits(model(batch), clicks).backward()
        optimizer.step()
        optimizer.clear_grad()
    paddle.save(model.state_dict(), str(saved))
    print(f"{date}: accuracy {before:.2f} before training, {accuracy(model, test):.2f} after")


if __name__ == "__main__":
    for day in range(9, 13):
        night(f"2026-12-{day:02}", HERE / "out" / "model.pdparams")
